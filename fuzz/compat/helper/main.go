// Helper is the program that fuzz/compat builds twice: with the last release of format 1, to make
// segments, and with today's code, to upgrade and judge them. It obeys one command for each line
// of its input. It answers each with a line, and panics when it finds something wrong.
//
//	helper SEGMENT LEDGER-FOLDER
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"

	"github.com/casement/casement/segment"
)

var (
	seg     *segment.Segment
	forever = context.Background() // the test has the deadline for hangs
	input   = bufio.NewScanner(os.Stdin)
)

// commands has what the test may ask for. Each file adds its own. The answer is "ok", and
// whatever the command returns.
var commands = map[string]func(args []string) string{}

// command adds a command that returns nothing.
func command(name string, run func(args []string)) {
	commands[name] = func(args []string) string {
		run(args)
		return ""
	}
}

func main() {
	slog.SetLogLoggerLevel(slog.LevelWarn) // an upgrade's line would pass for a failure
	for input.Scan() {
		words := strings.Fields(input.Text())
		run := commands[words[0]]
		require(run != nil, "there is no command %q", words[0])
		fmt.Println("ok", run(words[1:]))
	}
}

func init() {
	command("create", func(args []string) { // SIZE PLACEMENT
		seg = must(segment.Create(os.Args[1], int64(number(args[0])), segment.WithPlacement(segment.Placement(number(args[1])))))
	})
	command("attach", func([]string) { seg = must(segment.Open(os.Args[1])) })
	command("recover", func([]string) { check(seg.Recover()) })
	command("check", func([]string) { check(seg.Check()) })
	command("empty", func([]string) { // the audit of the blocks bounds the loose bytes
		stats := must(seg.Stats())
		require(len(stats.Objects) == 0 && stats.Used == stats.Loose, "something has leaked: %+v", stats)
	})
}

func require(ok bool, format string, args ...any) {
	if !ok {
		panic(fmt.Sprintf(format, args...))
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// succeeded reports whether err is nil, and panics at an error that is not one of those allowed.
func succeeded(err error, allowed ...error) bool {
	for _, target := range allowed {
		if errors.Is(err, target) {
			return false
		}
	}
	check(err)
	return true
}

func number(word string) int { return must(strconv.Atoi(word)) }

// pattern returns n bytes that follow from seed, so that a torn or misplaced copy shows.
func pattern(seed uint64, n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte((seed+uint64(i))*0x9e3779b97f4a7c15>>56) | 1
	}
	return b
}

// sizeFor is mostly small, and now and then up to most.
func sizeFor(seed uint64, most int) int {
	h := int(seed * 0x9e3779b97f4a7c15 >> 32)
	if h%32 == 0 {
		return h / 32 % most
	}
	return h / 32 % 200
}
