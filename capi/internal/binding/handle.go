// Package binding is libcasement in Go's types: integer handles on the structures' byte-level APIs.
// Package capi adds only the conversions to C. casement.h documents each call.
package binding

import (
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/casement/casement/internal/fault"
)

// Handle stands for something that is open. No number is used twice, so a stale one is recognised.
type Handle uint64

// resource is what a handle stands for. close runs once, after the handle has become stale.
type resource interface {
	close() error
	noun() string
}

type entry struct {
	resource
	parent Handle // which closes this too; zero for none
}

// table has the open handles of the process.
var table = struct {
	sync.RWMutex
	next     *uint64 // it lies in the loader, for a forked child to go on from
	entries  map[Handle]entry
	children map[Handle]map[Handle]struct{}
}{next: new(uint64(1)), entries: map[Handle]entry{}, children: map[Handle]map[Handle]struct{}{}}

// NumberHandlesBy precedes all other calls.
func NumberHandlesBy(next *uint64) { table.next = next }

// add gives a handle to a resource that has no parent.
func add(r resource) Handle {
	table.Lock()
	defer table.Unlock()
	return insert(entry{resource: r})
}

func insert(e entry) Handle {
	h := Handle(atomic.AddUint64(table.next, 1) - 1)
	table.entries[h] = e
	return h
}

// addChild is add for what ends with its parent. If the parent has just been closed, it closes r and fails.
func addChild(parent Handle, r resource) (Handle, error) {
	h, isParentOpen := insertChild(parent, r)
	if !isParentOpen {
		_ = r.close() // the parent's close may have come first
		return 0, errStale
	}
	return h, nil
}

func insertChild(parent Handle, r resource) (_ Handle, isParentOpen bool) {
	table.Lock()
	defer table.Unlock()
	if _, isOpen := table.entries[parent]; !isOpen {
		return 0, false
	}
	h := insert(entry{r, parent})
	if table.children[parent] == nil {
		table.children[parent] = map[Handle]struct{}{}
	}
	table.children[parent][h] = struct{}{}
	return h, true
}

var errStale = fmt.Errorf("the handle is %w", fault.ErrClosed)

// whyAbsent relies on the loader to refuse the numbers before this process's first.
func whyAbsent(h Handle) error {
	if uint64(h) < atomic.LoadUint64(table.next) {
		return errStale
	}
	return fmt.Errorf("%w: %#x is not a handle", fs.ErrInvalid, uint64(h))
}

// find returns what a handle stands for, if the resource is an R. wanted says what an R is.
func find[R any](h Handle, wanted string) (R, error) {
	table.RLock()
	e, isOpen := table.entries[h]
	table.RUnlock()
	r, isWanted := e.resource.(R)
	switch {
	case !isOpen:
		return r, whyAbsent(h)
	case !isWanted:
		return r, fmt.Errorf("%w: the call needs %s, and the handle is that of a %s", fs.ErrInvalid, wanted, e.noun())
	}
	return r, nil
}

// findAll returns each open R.
func findAll[R any]() (all []R) {
	table.RLock()
	defer table.RUnlock()
	for _, e := range table.entries {
		if r, isWanted := e.resource.(R); isWanted {
			all = append(all, r)
		}
	}
	return all
}

// Close closes any handle, after its children.
func Close(h Handle) error {
	r, children, err := remove(h)
	if err != nil {
		return err
	}
	for child := range children {
		_ = Close(child) // it fails only if another thread is closing it
	}
	return r.close()
}

func remove(h Handle) (_ resource, children map[Handle]struct{}, _ error) {
	table.Lock()
	defer table.Unlock()
	e, isOpen := table.entries[h]
	if !isOpen {
		return nil, nil, whyAbsent(h)
	}
	children = table.children[h]
	delete(table.entries, h)
	if children != nil {
		delete(table.children, h)
	}
	if e.parent != 0 {
		delete(table.children[e.parent], h)
	}
	return e.resource, children, nil
}
