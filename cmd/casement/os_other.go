//go:build !linux

package main

// No segment opens here, so each command fails before these matter.

import (
	"context"
	"errors"
	"io"
	"os"
	"syscall"
	"time"
)

func raise(syscall.Signal)                               {}
func resume(*os.Process)                                 {}
func copyOwner(*os.File, os.FileInfo)                    {}
func isTerminal(*os.File) bool                           { return false }
func inOurGroup(*os.Process) bool                        { return false }
func readerGone(*os.File, time.Duration) bool            { return false }
func conduitOf(*os.File) conduit                         { return noConduit }
func requireOutput() error                               { return nil }
func awaitRead(context.Context, *os.File, conduit) error { return errors.ErrUnsupported }
func anyLock(string) (bool, error)                       { return false, errors.ErrUnsupported }
func peekIfPipe(f *os.File) (io.Reader, error)           { return f, nil }
