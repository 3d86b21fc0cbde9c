//go:build !sim

package segment_test

// These tests read and write a backup as docs/format-backup.md says, and share no code with the library.

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/queue"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func seal(version uint32, contents []byte) []byte {
	b := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint32([]byte("CASEBKUP"), version), uint64(len(contents)))
	b = binary.LittleEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
	var sum uint32
	for block := range slices.Chunk(contents, env.MiB) {
		sum = crc32.Update(sum, castagnoli, block)
		b = binary.LittleEndian.AppendUint32(append(b, block...), sum)
	}
	return b
}

func unseal(backup []byte) (contents []byte) {
	for block := range slices.Chunk(backup[24:], env.MiB+4) {
		contents = append(contents, block[:len(block)-4]...)
	}
	return contents
}

// resum corrects the checksum of the segment's header.
func resum(contents []byte) []byte {
	if len(contents) >= 128 {
		binary.LittleEndian.PutUint32(contents[124:], crc32.ChecksumIEEE(contents[:124]))
	}
	return contents
}

func backupWithBlock(size int) []byte {
	s := env.Must(segment.Anonymous(4 * env.MiB))
	defer s.Close()
	freed := env.Must(offptr.MakeSlice[byte](s, 100*env.KiB))
	env.Must(offptr.MakeSlice[byte](s, size))
	q := env.Must(queue.Open[string](s, "q"))
	env.Check(errors.Join(q.TryPush("held"), env.Err(q.TryReceive()), env.Must(hashmap.Open[int, int](s, "m")).Store(1, 2), offptr.FreeSlice(s, freed)))
	var backup bytes.Buffer
	env.Check(s.Backup(context.Background(), &backup))
	return backup.Bytes()
}

func TestTheFormatOfABackup(t *testing.T) {
	backup := backupWithBlock(2 * env.MiB)
	contents := unseal(backup)
	env.Equal(t, "it is sealed as the manual says", bytes.Equal(seal(1, contents), backup), true)

	word := func(at uint64) uint64 { return binary.LittleEndian.Uint64(contents[at:]) }
	committed, fixedEnd := word(256), (word(64)+8*word(72)+63)/64*64
	groups := fixedEnd + 512*((committed+4095)/4096)
	length := groups + 1536*((committed+63)/64)
	for p := range committed {
		if role := word(groups+p/64*1536+p%64*8) % 8; role != 0 && role != 5 {
			length += 16384
		}
	}
	env.Equal(t, "the length of the contents", uint64(len(contents)), length)
}

func TestBackupsThatOnlyTheirChecksumsVouchFor(t *testing.T) {
	contents := unseal(backupWithBlock(1))
	refuse := func(backup []byte, want error, mention string) {
		t.Helper()
		env.Is(t, env.Err(segment.Restore(filepath.Join(t.TempDir(), "restored"), 0, bytes.NewReader(backup))), want, mention)
	}
	with := func(at int, value byte) []byte {
		changed := slices.Clone(contents)
		changed[at] = value
		return seal(1, resum(changed))
	}
	refuse(seal(2, contents), segment.ErrVersion, "the backup has version 2")
	refuse(with(8, 3), segment.ErrVersion, "it has version 3")
	refuse(with(59, 1), segment.ErrCorrupt, "impossible geometry")
	refuse(with(259, 1), segment.ErrCorrupt, "claims to have committed")
	refuse(seal(1, nil), segment.ErrCorrupt, "lacks pages")
	refuse(seal(1, contents[:len(contents)-1]), segment.ErrCorrupt, "lacks pages")
	refuse(seal(1, append(slices.Clone(contents), 0)), segment.ErrCorrupt, "more pages")
}

var specimen = sync.OnceValue(func() []byte { return backupWithBlock(1) })

// FuzzRestore overwrites any bytes of a backup, and may cut it short. With isSealed it does that to the contents, and makes
// the checksums fit. Restore must give one of its errors and make nothing, or give a segment that can be checked and closed.
func FuzzRestore(f *testing.F) {
	for _, isSealed := range []bool{false, true} {
		f.Add(uint32(0), []byte{}, uint32(0), isSealed, uint8(0))
		f.Add(uint32(0), []byte{}, uint32(100), isSealed, uint8(1))
		for _, at := range []uint32{8, 12, 32, 104, 144, 256, 448, 36864, 94208, 94720} {
			f.Add(at, env.Pattern(1, 8), uint32(0), isSealed, uint8(at))
		}
	}
	f.Fuzz(func(t *testing.T, at uint32, garbage []byte, cut uint32, isSealed bool, growth uint8) {
		backup := slices.Clone(specimen())
		if isSealed {
			backup = unseal(backup)
		}
		copy(backup[int(at)%len(backup):], garbage)
		backup = backup[:len(backup)-int(cut)%(len(backup)+1)]
		if isSealed {
			backup = seal(1, resum(backup))
		}
		dir := t.TempDir()
		s, err := segment.Restore(filepath.Join(dir, "restored"), int64(growth)*4*env.MiB, bytes.NewReader(backup), segment.WithLogger(slog.New(slog.DiscardHandler)))
		switch isWhole := bytes.Equal(backup, specimen()); {
		case err == nil && (isSealed || isWhole):
			if err := s.Check(); isWhole {
				env.OK(t, err)
			}
			env.OK(t, s.Close())
		case isWhole:
			env.OK(t, err)
		case !isSealed:
			env.Is(t, err, segment.ErrCorrupt)
			fallthrough
		default:
			env.Equal(t, "files made", len(env.Must(os.ReadDir(dir))), 0)
		}
	})
}
