package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"strconv"

	"github.com/casement/casement/segment"
)

// slotVariable, in a process's environment, makes it the worker with that index on the board.
const slotVariable = "CHECKSUM_WORKER"

// work does jobs until there are no more. It may be killed anywhere.
func work(slot string) error {
	index, err := strconv.ParseUint(slot, 10, 8)
	if err != nil {
		return err
	}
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
		s.board.Busy[index].Store(true)
		s.board.Changed.Notify(seg)

		// Store, then acknowledge: a death between the two repeats the job, where the other order would lose it.
		j := delivery.Value()
		if err := s.results.Store(j.Number, hash(j.Path)); err != nil {
			return err
		}
		if err := delivery.Ack(); err != nil {
			return err
		}
		s.board.Busy[index].Store(false)
		s.board.Changed.Notify(seg)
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
