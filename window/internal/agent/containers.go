package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/structures"
	"github.com/casement/casement/internal/structures/keyed"
	iqueue "github.com/casement/casement/internal/structures/queue"
	"github.com/casement/casement/window/internal/message"
	"github.com/casement/casement/window/internal/transport"
)

// container is a queue, list or map that the agent has open for one caller.
type container interface {
	serve(req transport.Request, c *caller, o op, r *message.Reader) ([]byte, error)
	object.Container
}

func (s *Server) serveContainer(req transport.Request, c *caller, o op, r *message.Reader) ([]byte, error) {
	if o == opOpen {
		opened, err := s.open(r)
		if err != nil {
			return nil, err
		}
		c.lastID++
		c.handles[c.lastID] = opened
		return message.Writer(nil).Int(c.lastID), nil
	}
	id := r.Int()
	switch handle := c.handles[id]; {
	case handle == nil:
		return nil, fault.ErrClosed
	case o != opClose && o != opLen:
		return handle.serve(req, c, o, r)
	case r.End() != nil:
		return nil, r.End()
	case o == opClose:
		delete(c.handles, id)
		return nil, handle.Close()
	default: // counting may take long, since it walks the container
		return c.replyLater(req, func(context.Context) ([]byte, error) {
			n, err := handle.Len()
			return message.Writer(nil).Int(int64(n)), err
		})
	}
}

func (s *Server) open(r *message.Reader) (container, error) {
	tag, name, limit := object.Tag(r.Int()), r.Text(), int(r.Int())
	var types []*layout.Type
	for _, descriptor := range r.Rest() {
		t, err := layout.Parse(descriptor)
		if err != nil {
			return nil, malformed(err)
		}
		types = append(types, t)
	}
	kind := structures.Kinds.Find(tag)
	if r.End() != nil || s.segment == nil || kind == nil || len(types) != len(kind.Roles()) {
		return nil, message.ErrMalformed
	}
	opened, err := kind.Open(object.Of(s.segment), name, object.Options{Types: types, Limit: limit})
	if err != nil {
		return nil, err
	}
	switch raw := opened.(type) {
	case *iqueue.Raw:
		return &servedQueue{Raw: raw, deliveries: map[int64]*iqueue.Delivery{}}, nil
	case *keyed.Raw:
		return servedKeyed{raw}, nil
	}
	return nil, errors.Join(message.ErrMalformed, opened.Close())
}

// malformed makes bytes that do not fit their type the fault of the request.
func malformed(cause error) error {
	if !errors.Is(cause, layout.ErrMalformed) {
		return cause
	}
	return fmt.Errorf("%w: %w", message.ErrMalformed, cause)
}

// Handle is a container that another node's agent has open for this rank.
type Handle struct {
	client *Client
	server int
	id     int64
	name   string
	life   context.Context
}

// Open finds or constructs a container. Once life ends, calls fail with ErrClosed.
func (c *Client) Open(ctx, life context.Context, server int, kind object.Kind, name string, limit int, types ...*layout.Type) (*Handle, error) {
	w := opOpen.begin(nil).Int(int64(object.TagOf(kind))).Text(name).Int(int64(limit))
	for _, t := range types {
		w = w.Bytes(t.Marshal())
	}
	h := &Handle{client: c, server: server, name: name, life: life}
	c.hold(server)
	var err error
	h.id, err = number(h.call(ctx, w))
	return h, err
}

func (h *Handle) begin(o op) message.Writer { return o.begin(smallBuffer()).Int(h.id) }

func (h *Handle) call(ctx context.Context, w message.Writer) ([]byte, error) {
	if err := cmp.Or(context.Cause(h.life), ctx.Err()); err != nil {
		return nil, h.Wrap(err)
	}
	reply, err := h.client.endpoint.CallToCompletion(ctx, h.server, w)
	return reply, h.Wrap(err)
}

// callNoWait is call for a request that cannot wait.
func (h *Handle) callNoWait(w message.Writer) ([]byte, error) { return h.call(context.Background(), w) }

// Wrap says where an error arose, unless callers compare the error with ==.
func (h *Handle) Wrap(err error) error {
	if errors.Is(err, context.Canceled) && h.life.Err() != nil { // our own Disconnect has cancelled the request
		err = fault.ErrClosed
	}
	if fault.IsBare(err) {
		return err
	}
	return fmt.Errorf("window: %.300q on the node of rank %d: %w", h.name, h.server, err)
}

// Len counts the messages or keys.
func (h *Handle) Len() (int, error) {
	n, err := number(h.callNoWait(h.begin(opLen)))
	return int(n), err
}

// Close closes the agent's handle.
func (h *Handle) Close() error {
	_, err := h.callNoWait(h.begin(opClose))
	return err
}
