// Linkedlist builds a list by hand from offptr pointers, and has a second process walk it, once under each placement.
//
//	go run ./examples/linkedlist
//
// A pointer is an offset from the segment's base, so the same code works wherever each process maps the segment. A
// symmetric segment has one base everywhere, so there even raw addresses agree.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"

	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
)

type node struct {
	Value int
	Next  offptr.Ptr[node]
}

// A root has a name, by which other processes find the list.
type root struct{ First offptr.Ptr[node] }

const childVariable = "LINKEDLIST_CHILD"

func main() {
	log.SetFlags(0)
	log.SetPrefix("linkedlist: ")
	if os.Getenv(childVariable) != "" {
		if err := child(); err != nil {
			log.Fatal(err)
		}
		return
	}
	for _, p := range []struct {
		name      string
		placement segment.Placement
	}{
		{"Anywhere", segment.Anywhere},
		{"PreferSymmetric", segment.PreferSymmetric},
		{"RequireSymmetric", segment.RequireSymmetric},
	} {
		fmt.Println(p.name)
		if err := parent(p.placement); err != nil {
			log.Fatal(err)
		}
	}
}

func parent(placement segment.Placement) error {
	seg, err := segment.Anonymous(1<<24, segment.WithPlacement(placement))
	if err != nil {
		return err
	}
	defer seg.Close()
	if err := build(seg); err != nil {
		return err
	}
	if err := walk(seg, "parent"); err != nil {
		return err
	}

	file, err := seg.File()
	if err != nil {
		return err
	}
	defer file.Close()
	cmd := exec.Command("/proc/self/exe")
	cmd.Env = append(os.Environ(), childVariable+"=1")
	cmd.ExtraFiles = []*os.File{file} // descriptor 3
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

func child() error {
	seg, err := segment.FromFile(os.NewFile(3, "segment")) // follows the placement chosen at creation
	if err != nil {
		return err
	}
	defer seg.Close()
	return walk(seg, "child")
}

// build uses plain stores, since nobody else is looking yet. For a structure that changes while it is shared, see
// examples/stack.
func build(seg *segment.Segment) error {
	r, err := offptr.Named[root](seg, "squares", nil)
	if err != nil {
		return err
	}
	link := &r.Deref(seg).First
	for i := 1; i <= 5; i++ {
		*link, err = offptr.New[node](seg)
		if err != nil {
			return err
		}
		n := link.Deref(seg)
		n.Value, link = i*i, &n.Next
	}
	return nil
}

func walk(seg *segment.Segment, who string) error {
	r, err := offptr.Named[root](seg, "squares", nil)
	if err != nil {
		return err
	}
	var values []int
	first := r.Deref(seg).First
	for n := first.Deref(seg); n != nil; n = n.Next.Deref(seg) {
		values = append(values, n.Value)
	}
	fmt.Printf("  %-6s  base %p  symmetric %-5t  offset %#x  %v\n", who, seg.Base(), seg.Symmetric(), first.Offset(), values)
	return nil
}
