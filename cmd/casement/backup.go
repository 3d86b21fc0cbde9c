package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/casement/casement/internal/object"
	isegment "github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/sys"
	"github.com/casement/casement/segment"
)

func newBackup() *cobra.Command {
	var noCheck bool
	cmd := &cobra.Command{
		Use:   "backup NAME [FILE]",
		Short: "Save a segment as it is at one instant",
		Long: `Save a segment as it is at one instant, to FILE or to the standard output.

Its users wait while the memory in use is copied aside, and go on while that is
written. The copy is then checked, as by check: if the segment is damaged, the
status is 5.

FILE is replaced only by a whole backup that has passed the check, and only if
FILE is a backup itself.`,
		Example: `  casement backup jobs /var/backups/jobs.backup
  casement backup jobs | zstd > jobs.backup.zst`,
		Args:              arguments(cobra.RangeArgs(1, 2)),
		ValidArgsFunction: completeSegmentAndFile,
		RunE: func(cmd *cobra.Command, args []string) error {
			signal.Ignore(syscall.SIGPIPE) // a backup that is cut short must say so
			b := backup{cmd.Context(), args[0], !noCheck}
			if path := fileArgument(args); path != "" {
				return b.saveToFile(path)
			}
			if err := requireOutput(); err != nil {
				return err
			}
			return b.saveToStream(os.Stdout)
		},
	}
	cmd.Flags().BoolVar(&noCheck, "no-check", false, "save the segment without checking it, which is quicker")
	return cmd
}

// fileArgument returns the FILE after a NAME, or nothing for a standard stream.
func fileArgument(args []string) string {
	if len(args) < 2 || args[1] == "-" {
		return ""
	}
	return args[1]
}

func completeSegmentAndFile(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) == 1 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return completeSegment(cmd, args, typed)
}

// backup is a backup that is to be made.
type backup struct {
	ctx       context.Context
	name      string // of the segment
	isChecked bool
}

func (b backup) write(w io.Writer) error {
	p := newProgress(b.name)
	defer p.end()
	return look(b.name, func(s *segment.Segment) error {
		a := object.Of(s)
		if err := a.Segment.CheckIfUnclean(a.Check); err != nil { // a restored segment is not checked
			return a.Segment.Wrap(err)
		}
		return s.Backup(b.ctx, io.MultiWriter(detacher{s}, w, p))
	})
}

// detacher closes a segment at the first write, by when the backup has its copy. The writing may take long, or be stopped.
type detacher struct{ segment *segment.Segment }

func (d detacher) Write(b []byte) (int, error) {
	_ = d.segment.Close() // which fails from the second time on
	return len(b), nil
}

func (b backup) saveToStream(f *os.File) error {
	if isTerminal(f) {
		return usagef("a backup is binary, and is not written to a terminal: give a FILE, or redirect the output")
	}
	write := b.write
	if b.isChecked {
		write = verifyInPassing(b.name, write)
	}
	err := write(f)
	if errors.Is(err, syscall.EPIPE) {
		return statusError{err, signalled(syscall.SIGPIPE).status()}
	}
	return err
}

// writeAndReadBack checks the backup once it is written. The scratch segment can then have the room of the backup's copy.
func (b backup) writeAndReadBack(f *os.File) error {
	if err := b.write(f); err != nil || !b.isChecked {
		return err
	}
	return verifyBackup(b.name, io.NewSectionReader(f, 0, math.MaxInt64))
}

func (b backup) saveToFile(path string) error {
	earlier, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return replaceFile(path, nil, b.writeAndReadBack)
	case err != nil:
		return err
	case !earlier.Mode().IsRegular(): // a FIFO or a device
		f, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(b.saveToStream(f), f.Close())
	}
	if err := requireBackup(path); err != nil {
		return err
	}
	path, err = filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	return replaceFile(path, earlier, b.writeAndReadBack)
}

// requireBackup keeps a slip of the arguments from destroying a file. An empty file has nothing to lose.
func requireBackup(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	start, err := io.ReadAll(io.LimitReader(f, isegment.BackupHeaderSize))
	if err == nil && len(start) > 0 && !isegment.BeginsBackup(start) {
		err = fmt.Errorf("%.300q exists and is not a backup, so it is left alone: remove it, or choose another FILE", path)
	}
	return err
}

// replaceFile writes a file that has no name, and names it once it is whole and on the disk. earlier is nil if the name is free.
func replaceFile(path string, earlier fs.FileInfo, save func(*os.File) error) error {
	dir, _ := filepath.Split(path)
	if dir == "" {
		dir = "./"
	}
	unnamed, err := sys.CreateUnnamed(dir)
	if err != nil {
		return fmt.Errorf("making %.300q: %w", path, err)
	}
	defer unnamed.Close()
	f, err := unnamed.Share(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := save(f); err != nil {
		return err
	}
	mode := fs.FileMode(0o600)
	if earlier != nil {
		mode = earlier.Mode().Perm()
		copyOwner(f, earlier) // or else root's backup would leave a file that its user cannot restore
	}
	if err := errors.Join(f.Chmod(mode), f.Sync()); err != nil {
		return err
	}
	temporary := dir + ".casement-" + rand.Text() // a link cannot replace a name
	if err := unnamed.Link(temporary); err != nil {
		return fmt.Errorf("making %.300q: %w", path, err)
	}
	if err := os.Rename(temporary, path); err != nil {
		return errors.Join(err, os.Remove(temporary))
	}
	syncDirectory(dir)
	return nil
}

// syncDirectory does what it can: a directory may be unreadable, and not every file system syncs one.
func syncDirectory(dir string) {
	if d, err := os.Open(dir); err == nil {
		_ = errors.Join(d.Sync(), d.Close())
	}
}
