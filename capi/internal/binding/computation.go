package binding

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/structures/cache"
)

// computation is a cache's LoadOrCompute, in steps. If it must wait for another caller, it does so on a goroutine.
type computation struct {
	of      *openedMap
	steps   *cache.Computation[string, []byte]
	life    context.Context // ends when it is closed
	endLife context.CancelFunc
	watch   watch

	decided    chan struct{} // closed when the next three fields are final
	isCallers  bool          // the caller must compute the value
	value      []byte
	err        error
	isSupplied atomic.Bool
}

// Compute joins the callers that have missed a key.
func Compute(h Handle, key []byte) (Handle, error) {
	m, key, err := findKey(h, key)
	if err != nil {
		return 0, err
	}
	raw, isCache := m.hashed.(*rawCache)
	if !isCache {
		return 0, m.Wrap(fmt.Errorf("%w: only a cache computes its values", fs.ErrInvalid))
	}
	steps, err := raw.typed.Compute(string(key))
	if err != nil {
		return 0, err
	}
	c := &computation{of: m, steps: steps, decided: make(chan struct{})}
	c.life, c.endLife = context.WithCancel(context.Background())
	if !c.decide(false) {
		go c.decide(true)
	}
	return addChild(h, c)
}

// decide reports false if it would have to wait, and may not.
func (c *computation) decide(mayWait bool) (isDecided bool) {
	c.value, c.isCallers, c.err = c.steps.Await(c.life, mayWait)
	if errors.Is(c.err, fault.ErrEmpty) {
		return false
	}
	close(c.decided)
	return true
}

// close returns when any claim has been given up.
func (c *computation) close() error {
	c.watch.close()
	c.endLife()
	<-c.decided
	c.steps.End()
	return nil
}

func (*computation) noun() string               { return "computation" }
func (c *computation) descriptor() (int, error) { return c.watch.open(0, c.awaitDecision) }

func (c *computation) awaitDecision(ctx context.Context) error {
	select {
	case <-c.decided:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *computation) isDecided() bool {
	select {
	case <-c.decided:
		return true
	default:
		return false
	}
}

func (c *computation) receive(timeout Milliseconds, buffer []byte) (Message, error) {
	err := within(c.life, timeout, &c.watch, func(ctx context.Context, wait bool) error {
		switch {
		case wait:
			return c.awaitDecision(ctx)
		case c.isDecided():
			return nil
		}
		return fault.ErrEmpty
	})
	switch {
	case err != nil:
		return Message{}, err
	case c.life.Err() != nil:
		return Message{}, errStale
	case c.isCallers:
		return Message{}, c.of.errNoKey
	case c.err != nil:
		return Message{}, c.err
	}
	value, err := c.of.value.decode(c.value)
	if err != nil {
		return Message{}, c.of.Wrap(err)
	}
	return copyOf(value, buffer).asMessage(), nil
}

// Supply stores the value that the caller was to compute.
func Supply(h Handle, value []byte, ttl Milliseconds) error {
	c, err := find[*computation](h, "a computation")
	if err != nil {
		return err
	}
	value, err = c.of.encodeValue(value)
	if err != nil {
		return err
	}
	if !c.isDecided() || !c.isCallers || c.isSupplied.Swap(true) {
		return c.of.Wrap(fmt.Errorf("%w: it is not for this caller to supply the value", fs.ErrInvalid))
	}
	defer c.steps.End()
	return c.steps.Supply(value, ttl.duration())
}
