package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/casement/casement/segment"
)

// workerVariable, in a process's environment, makes it a worker.
const workerVariable = "CHECKSUM_WORKER"

// work does jobs until there are no more. It may be killed anywhere.
func work() error {
	seg, err := segment.FromFile(os.NewFile(3, "segment"))
	if err != nil {
		return err
	}
	defer seg.Close()
	s, err := open(seg)
	if err != nil {
		return err
	}
	for {
		delivery, err := s.jobs.Receive(context.Background())
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if delivery.Attempts() > 1 {
			s.board.Redeliveries.Add(1)
		}
		// For -kill. A small file takes microseconds, too few for the parent to catch a worker busy by looking.
		doomed := s.board.ToKill.Add(-1) >= 0
		if doomed {
			fmt.Println("busy")
		}

		// Store, then acknowledge: a death between the two repeats the job, where the other order would lose it.
		j := delivery.Value()
		if err := s.results.Store(j.Number, hash(j.Path)); err != nil {
			return err
		}
		s.board.Stored.Notify(seg)
		if doomed {
			time.Sleep(time.Hour) // keep the job until the signal comes
		}
		if err := delivery.Ack(); err != nil {
			return err
		}
	}
}

func hash(path string) result {
	f, err := os.Open(path)
	if err != nil {
		return failure(path, err)
	}
	defer f.Close()
	h := sha256.New()
	size, err := io.Copy(h, f)
	if err != nil {
		return failure(path, err)
	}
	return result{Path: path, Sum: [32]byte(h.Sum(nil)), Size: size}
}

// failure keeps the cause alone, since the parent prints the path, quoted.
func failure(path string, err error) result {
	if e, ok := errors.AsType[*os.PathError](err); ok {
		err = e.Err
	}
	return result{Path: path, Err: err.Error()}
}
