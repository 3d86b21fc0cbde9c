//go:build format1

package main

// Only the old side has this file, and the hook that the test adds to its package shm.

import (
	"fmt"
	"os"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/segment"
)

// pausing attaches and runs f. Before each shared write and system call it says "paused", and waits for a line.
func pausing(f func()) (err error) {
	shm.BeforeChange = func() {
		fmt.Println("paused")
		input.Scan()
	}
	defer func() { shm.BeforeChange = nil }()
	seg, err = segment.Open(os.Args[1])
	if err == nil {
		f()
	}
	return err
}

func init() {
	command("tour", func([]string) { check(pausing(tour)) })
	commands["join"] = func([]string) string { return fmt.Sprint(pausing(func() {})) }
}
