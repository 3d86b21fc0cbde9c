package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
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
	return &cobra.Command{
		Use:   "backup NAME [FILE]",
		Short: "Save a segment as it is at one instant",
		Long: `Save a segment as it is at one instant, to FILE or to the standard output.

Its users wait while the memory in use is copied aside, and go on while that is
written. FILE is replaced only by a whole backup, and only if it is one itself.`,
		Example: `  casement backup jobs /var/backups/jobs.backup
  casement backup jobs | zstd > jobs.backup.zst`,
		Args:              arguments(cobra.RangeArgs(1, 2)),
		ValidArgsFunction: completeSegmentAndFile,
		RunE: func(cmd *cobra.Command, args []string) error {
			signal.Ignore(syscall.SIGPIPE) // a backup that is cut short must say so
			save := func(w io.Writer) error { return backup(cmd.Context(), args[0], w) }
			if path := fileArgument(args); path != "" {
				return saveToFile(path, save)
			}
			if err := requireOutput(); err != nil {
				return err
			}
			return saveToStream(os.Stdout, save)
		},
	}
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

func backup(ctx context.Context, name string, w io.Writer) error {
	p := newProgress(name)
	defer p.end()
	return look(name, func(s *segment.Segment) error {
		a := object.Of(s)
		if err := a.Segment.CheckIfUnclean(a.Check); err != nil { // a restored segment is not checked
			return a.Segment.Wrap(err)
		}
		return s.Backup(ctx, io.MultiWriter(detacher{s}, w, p))
	})
}

// detacher closes a segment at the first write, by when the backup has its copy. The writing may take long, or be stopped.
type detacher struct{ segment *segment.Segment }

func (d detacher) Write(b []byte) (int, error) {
	_ = d.segment.Close() // which fails from the second time on
	return len(b), nil
}

func saveToStream(f *os.File, save func(io.Writer) error) error {
	if isTerminal(f) {
		return usagef("a backup is binary, and is not written to a terminal: give a FILE, or redirect the output")
	}
	err := save(f)
	if errors.Is(err, syscall.EPIPE) {
		return statusError{err, signalled(syscall.SIGPIPE).status()}
	}
	return err
}

func saveToFile(path string, save func(io.Writer) error) error {
	earlier, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return replaceFile(path, nil, save)
	case err != nil:
		return err
	case !earlier.Mode().IsRegular(): // a FIFO or a device
		f, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(saveToStream(f, save), f.Close())
	}
	if err := requireBackup(path); err != nil {
		return err
	}
	path, err = filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	return replaceFile(path, earlier, save)
}

// requireBackup keeps a slip of the arguments from destroying a file. An empty one has nothing to lose.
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
func replaceFile(path string, earlier fs.FileInfo, save func(io.Writer) error) error {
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
