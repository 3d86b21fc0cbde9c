package main

// The check of a backup. It restores the backup into a scratch segment, and checks that segment. A check of
// the original would not do: a segment that is in use may change too much to be checked.

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	isegment "github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/segment"
)

// verifyBackup reads a backup of the named segment, and fails with ErrCorrupt if that segment was damaged.
func verifyBackup(name string, backup io.Reader) error {
	r := bufio.NewReader(backup)
	start, _ := r.Peek(isegment.BackupHeaderSize) // the restore meets the same error
	scratch, err := isegment.RestoreScratch(name, r, shm.Size(isegment.BackupSize(start)), configFor(inspector))
	if err == nil {
		err = useMapped(scratch, (*segment.Segment).Check)
	}
	if err != nil {
		return fmt.Errorf("checking the backup, which --no-check skips: %w", err)
	}
	return nil
}

// verifyInPassing makes save verify its backup as it writes it, for an output that cannot be read back.
func verifyInPassing(name string, save func(io.Writer) error) func(io.Writer) error {
	return func(output io.Writer) error {
		r, w := io.Pipe()
		verdict := make(chan error, 1)
		go func() {
			verdict <- verifyBackup(name, r)
			_, _ = io.Copy(io.Discard, r) // a check that has failed must not cut the backup short
		}()
		if err := errors.Join(save(io.MultiWriter(output, w)), w.Close()); err != nil {
			return err
		}
		return <-verdict
	}
}
