package binding

import (
	"context"
	"fmt"
	"io/fs"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/fault"
)

// computation is a cache's LoadOrCompute, turned inside out. LoadOrCompute runs on a goroutine, and its function waits for Supply.
type computation struct {
	of      *openedMap
	life    context.Context // ends when it is closed
	endLife context.CancelFunc
	watch   watch

	decided    chan struct{} // closed when the value is known or the caller must compute it; isCallers says which
	isCallers  bool
	isSupplied atomic.Bool
	supplied   chan supply
	ended      chan struct{} // closed when value and err are final
	value      []byte
	err        error
}

type supply struct {
	value []byte
	ttl   time.Duration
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
	c := &computation{of: m, decided: make(chan struct{}), supplied: make(chan supply, 1), ended: make(chan struct{})}
	c.life, c.endLife = context.WithCancel(context.Background())
	go c.run(raw, string(key))
	return addChild(h, c)
}

func (c *computation) run(raw *rawCache, key string) {
	c.value, c.err = raw.typed.AwaitOrCompute(c.life, key, func(ctx context.Context) ([]byte, time.Duration, error) {
		c.isCallers = true
		close(c.decided)
		select {
		case s := <-c.supplied:
			return s.value, s.ttl, nil
		case <-ctx.Done():
			return nil, 0, errStale
		}
	})
	if !c.isCallers {
		close(c.decided)
	}
	close(c.ended)
}

// close returns when any claim has been given up.
func (c *computation) close() error {
	c.watch.close()
	c.endLife()
	<-c.ended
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
	c.supplied <- supply{value, ttl.duration()}
	<-c.ended
	return c.err
}
