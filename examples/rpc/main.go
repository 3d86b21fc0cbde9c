// Rpc has clients that send words, and workers that reply with them in capitals. Any of
// them may be killed.
//
//	go run ./examples/rpc serve &
//	go run ./examples/rpc call one two three
//	go run ./examples/rpc -urgent call four
//	casement rm rpc
//
// Three words make trouble. The first try at "busy" fails, and the first at "hang" lasts
// until its deadline. "poison" kills each worker that takes it, until it has become a dead letter.
package main

import (
	"errors"
	"flag"
	"log"

	"github.com/casement/casement/segment"
)

type request struct {
	ID      int
	Word    string
	ReplyTo string // the name of a queue
}

type reply struct {
	ID   int
	Text string
}

func main() {
	name := flag.String("segment", "rpc", "the segment's name or path")
	urgent := flag.Bool("urgent", false, "use a queue that has workers of its own")
	flag.Parse()
	log.SetFlags(0)
	if err := run(*name, *urgent, flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func run(name string, urgent bool, args []string) error {
	if len(args) == 0 || args[0] != "serve" && args[0] != "call" {
		return errors.New("usage: rpc [-segment NAME] serve | rpc [-segment NAME] [-urgent] call WORDS")
	}
	s, err := segment.OpenOrCreate(name, 64<<20)
	if err != nil {
		return err
	}
	defer s.Close()
	switch {
	case args[0] == "serve":
		return serve(s)
	case urgent:
		return call(s, "urgent", args[1:])
	}
	return call(s, "requests", args[1:])
}
