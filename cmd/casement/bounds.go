package main

// What create and limit share.

import (
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/docker/go-units"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/shm"
	icache "github.com/casement/casement/internal/structures/cache"
	iqueue "github.com/casement/casement/internal/structures/queue"
	"github.com/casement/casement/internal/structures/semaphore"
	itopic "github.com/casement/casement/internal/structures/topic"
)

const boundsHelp = `  queue      a limit in messages, and --max-bytes; either may be "none"
  topic      --max-bytes, which is what it retains
  cache      --max-bytes, of at least 1MiB
  semaphore  a limit, which is its number of permits

A SIZE is in bytes, or has a unit: 64M, 64MB and 64MiB are the same.`

// bound is a flag's or an argument's figure. It is nil unless the figure was given, and zero for "none".
type bound struct {
	value *int64
	parse func(string) (int64, error)
}

func (b *bound) String() string { return "" }
func (b *bound) Type() string   { return "bound" }

func (b *bound) Set(text string) error {
	if text == "none" {
		b.value = new(int64(0))
		return nil
	}
	n, err := b.parse(text)
	if err != nil {
		return err
	}
	if n <= 0 {
		return errors.New(`it must be above zero, or "none"`)
	}
	b.value = &n
	return nil
}

// orZero is the figure with which to make an object.
func (b *bound) orZero() int64 {
	if b.value == nil {
		return 0
	}
	return *b.value
}

func (b *bound) isNone() bool { return b.value != nil && *b.value == 0 }

type bounds struct{ limit, maxBytes bound }

func newBounds() *bounds { return &bounds{bound{parse: parseCount}, bound{parse: parseSize}} }

func parseCount(text string) (int64, error) {
	n, err := strconv.ParseInt(text, 10, strconv.IntSize)
	if err != nil {
		return 0, errors.New("it must be a whole number; a size goes after --max-bytes")
	}
	return n, nil
}

func parseSize(text string) (int64, error) {
	n, err := units.RAMInBytes(text)
	if err != nil || n < 0 || n == math.MaxInt64 { // an overflow gives either value, depending on the processor
		return 0, errors.New("it must be a size, such as 4096 or 64MiB")
	}
	return n, nil
}

func hasLimit(kind object.Kind) bool    { return kind == iqueue.Kind || kind == semaphore.Kind }
func hasMaxBytes(kind object.Kind) bool { return hasMessages(kind) || kind == icache.Kind }
func hasBounds(kind object.Kind) bool   { return hasLimit(kind) || hasMaxBytes(kind) }

func (b *bounds) areGiven() bool { return b.limit.value != nil || b.maxBytes.value != nil }

// suit returns an error unless an object of a kind can have the bounds.
func (b *bounds) suit(kind object.Kind) error {
	switch {
	case b.areGiven() && !hasBounds(kind):
		return fmt.Errorf("a %s has no bounds", kind.Name())
	case b.limit.value != nil && !hasLimit(kind):
		return fmt.Errorf("a %s is bounded in bytes: use --max-bytes", kind.Name())
	case b.maxBytes.value != nil && !hasMaxBytes(kind):
		return fmt.Errorf("a %s has a number of permits, and no --max-bytes", kind.Name())
	case (b.limit.isNone() || b.maxBytes.isNone()) && kind != iqueue.Kind:
		return fmt.Errorf(`a %s's bound cannot be "none"`, kind.Name())
	}
	return nil
}

// apply gives an existing object the bounds, which suit its kind.
func (b *bounds) apply(a *object.Attachment, kind object.Kind, name string) error {
	if !b.areGiven() {
		return nil
	}
	if kind == semaphore.Kind {
		_, err := semaphore.Open(a, name, int(b.limit.orZero()))
		return err
	}
	opened, err := kind.Open(a, name, object.Options{})
	switch o := opened.(type) {
	case *iqueue.Raw:
		return o.SetBounds(iqueue.Bounds{Limit: b.limit.value, MaxBytes: b.maxBytes.value})
	case *itopic.Raw:
		return o.SetRetention(shm.Size(b.maxBytes.orZero()))
	case *icache.Raw:
		return o.SetMaxBytes(b.maxBytes.orZero())
	}
	return err
}
