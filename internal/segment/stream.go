package segment

// A backup is a header and then its contents, in blocks. Each block is followed by the CRC-32C of the contents so far,
// so blocks that have changed places are detected too. docs/format-backup.md gives the bytes.

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/casement/casement/internal/fault"
)

// backupHeader keeps its layout in later versions, so that a later version can be told from damage.
type backupHeader struct {
	Magic    [8]byte
	Version  uint32
	Length   uint64 // of the contents
	Checksum uint32 // of all before it
}

const (
	backupVersion = 1
	// BackupHeaderSize is how many bytes of a backup BackupSize needs.
	BackupHeaderSize = 24
	checksumSize     = 4
	blockSize        = 1 << 20
)

var backupMagic = [8]byte{'C', 'A', 'S', 'E', 'B', 'K', 'U', 'P'}

func checksum(before uint32, b []byte) uint32 {
	return crc32.Update(before, crc32.MakeTable(crc32.Castagnoli), b)
}

// badBackup is the error for a stream that is not a whole backup. It is an ErrCorrupt.
type badBackup string

func (b badBackup) Error() string { return string(b) }
func (badBackup) Unwrap() error   { return fault.ErrCorrupt }

func badBackupf(format string, args ...any) error { return badBackup(fmt.Sprintf(format, args...)) }

// BeginsBackup reports whether a backup of some version may begin with these bytes.
func BeginsBackup(start []byte) bool {
	return bytes.HasPrefix(backupMagic[:], start[:min(len(start), len(backupMagic))])
}

func parseBackupHeader(b []byte) (h backupHeader, err error) {
	_, short := binary.Decode(b, binary.LittleEndian, &h)
	switch {
	case len(b) == 0:
		return h, badBackup("the backup is empty")
	case bytes.HasPrefix(b, magic[:]):
		return h, badBackup("that is a segment's file, and not a backup")
	case !BeginsBackup(b):
		return h, badBackup("that is not a Casement backup, or it has yet to be decompressed")
	case short != nil:
		return h, badBackupf("the backup is cut short, at %d bytes", len(b))
	case h.Checksum != checksum(0, b[:BackupHeaderSize-checksumSize]):
		return h, badBackup("the backup is damaged: its header does not match its checksum")
	case h.Version != backupVersion:
		return h, fmt.Errorf("%w: the backup has version %d, and this release knows version %d", fault.ErrVersion, h.Version, backupVersion)
	case h.Length > MaxSize:
		return h, badBackup("the backup is damaged: its header holds an impossible length")
	}
	return h, nil
}

// size returns the length of the whole backup.
func (h backupHeader) size() int64 {
	blocks := (h.Length + blockSize - 1) / blockSize
	return int64(BackupHeaderSize + h.Length + blocks*checksumSize)
}

// BackupSize returns the length of the backup that begins with these bytes, or zero if they begin no backup.
func BackupSize(start []byte) int64 {
	h, err := parseBackupHeader(start)
	if err != nil {
		return 0
	}
	return h.size()
}

// writeBackup writes a backup whose contents have this length. It stops early if ended returns an error.
func writeBackup(w io.Writer, contents io.Reader, length uint64, ended func() error) error {
	write := func(b []byte) error {
		n, err := w.Write(b)
		if err == nil && n < len(b) {
			err = io.ErrShortWrite
		}
		if err != nil {
			return fmt.Errorf("writing the backup: %w", err)
		}
		return nil
	}
	h, _ := binary.Append(nil, binary.LittleEndian, backupHeader{Magic: backupMagic, Version: backupVersion, Length: length})
	h = h[:BackupHeaderSize-checksumSize]
	if err := write(binary.LittleEndian.AppendUint32(h, checksum(0, h))); err != nil {
		return err
	}
	buffer, sum := make([]byte, min(length, blockSize)+checksumSize), uint32(0)
	for length > 0 {
		block := buffer[:min(length, blockSize)]
		if err := ended(); err != nil {
			return err
		}
		if _, err := io.ReadFull(contents, block); err != nil {
			return err
		}
		sum = checksum(sum, block)
		if err := write(binary.LittleEndian.AppendUint32(block, sum)); err != nil {
			return err
		}
		length -= uint64(len(block))
	}
	return nil
}

// backupReader gives a backup's contents, each byte only after its checksum has matched. It reads nothing past the backup's end.
type backupReader struct {
	from   io.Reader
	header backupHeader
	offset int64  // in the backup
	sum    uint32 // of the contents so far
	buffer []byte
	unread []byte // of the latest block
}

func newBackupReader(from io.Reader) (*backupReader, error) {
	r := &backupReader{from: from}
	start, err := r.readUpTo(make([]byte, BackupHeaderSize))
	if err != nil {
		return nil, err
	}
	r.header, err = parseBackupHeader(start)
	r.buffer = make([]byte, min(r.header.Length, blockSize)+checksumSize)
	return r, err
}

// readUpTo fills b, or as much of it as the backup has left.
func (r *backupReader) readUpTo(b []byte) ([]byte, error) {
	n, err := io.ReadFull(r.from, b)
	r.offset += int64(n)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, fmt.Errorf("reading the backup: %w", err)
	}
	return b[:n], nil
}

func (r *backupReader) nextBlock() error {
	at, wanted := r.offset, min(r.header.size()-r.offset, int64(len(r.buffer)))
	if wanted == 0 {
		return badBackup("the backup is damaged: it lacks pages that its segment has in use")
	}
	b, err := r.readUpTo(r.buffer[:wanted])
	if err != nil {
		return err
	}
	if int64(len(b)) < wanted {
		return badBackupf("the backup is cut short, at %d of %d bytes", r.offset, r.header.size())
	}
	block, stored := b[:len(b)-checksumSize], binary.LittleEndian.Uint32(b[len(b)-checksumSize:])
	r.sum = checksum(r.sum, block)
	if r.sum != stored {
		return badBackupf("the backup is damaged: bytes %d to %d do not match their checksum", at, r.offset-1)
	}
	r.unread = block
	return nil
}

// fill reads the next len(b) bytes of the contents.
func (r *backupReader) fill(b []byte) error {
	for len(b) > 0 {
		if len(r.unread) == 0 {
			if err := r.nextBlock(); err != nil {
				return err
			}
		}
		n := copy(b, r.unread)
		b, r.unread = b[n:], r.unread[n:]
	}
	return nil
}

// finish returns an error unless all the contents have been read.
func (r *backupReader) finish() error {
	if len(r.unread) > 0 || r.offset < r.header.size() {
		return badBackup("the backup is damaged: it has more pages than its segment has in use")
	}
	return nil
}
