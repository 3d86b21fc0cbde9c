package agent

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/window/internal/message"
	"github.com/casement/casement/window/internal/node"
	"github.com/casement/casement/window/internal/transport"
)

// Server answers other ranks. It trusts nothing in a request.
type Server struct {
	segment *segment.Segment

	mu       sync.Mutex // held while a request is handled
	windows  map[int64]*node.Region
	cutShort map[int64]error // by window: see Withdraw
	callers  map[int]*caller
	request  message.Reader // of the request that is being handled
	reply    message.Writer // a buffer that is reused for replies
}

// caller is what a server keeps for one other rank.
type caller struct {
	life    context.Context // ends when the rank disconnects
	end     context.CancelFunc
	waiting sync.WaitGroup // its requests that goroutines are answering
	failure error          // the first failure of a one-way request since the last flush
	handles map[int64]container
	lastID  int64 // of a handle
}

// NewServer returns a server for the containers of a segment, which is nil in a
// rank that is no agent.
func NewServer(s *segment.Segment) *Server {
	return &Server{
		segment: s, windows: map[int64]*node.Region{}, cutShort: map[int64]error{}, callers: map[int]*caller{}, reply: smallBuffer(),
	}
}

// errLater says that a goroutine will reply.
var errLater = errors.New("answered later")

// Handle answers one request, without waiting.
func (s *Server) Handle(req transport.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.callers[req.From]
	if c == nil {
		c = &caller{handles: map[int64]container{}}
		c.life, c.end = context.WithCancel(context.Background())
		s.callers[req.From] = c
	}
	reply, err := s.serve(req, c)
	switch {
	case errors.Is(err, errLater):
	case req.WantsReply():
		req.Reply(reply, err)
	default:
		c.failure = cmp.Or(c.failure, err)
	}
}

func (s *Server) serve(req transport.Request, c *caller) ([]byte, error) {
	s.request = *message.Read(req.Body)
	r := &s.request
	o := op(r.Upto(int(numberOfOps) - 1))
	switch {
	case c.life.Err() != nil:
		return nil, fault.ErrClosed
	case o >= opOpen:
		return s.serveContainer(req, c, o, r)
	case o >= opPut:
		return s.serveWindow(req, c, o, r)
	case r.End() != nil:
		return nil, r.End()
	case o == opFlush:
		failure := c.failure
		c.failure = nil
		return nil, failure
	}
	c.end()
	req.Go(context.Background(), func(context.Context) ([]byte, error) {
		c.waiting.Wait()
		s.releaseCaller(req.From, c)
		return nil, nil
	})
	return nil, errLater
}

// replyLater answers from a goroutine, so that a request which waits holds up no other request.
func (c *caller) replyLater(req transport.Request, f func(context.Context) ([]byte, error)) ([]byte, error) {
	c.waiting.Add(1)
	req.Go(c.life, func(ctx context.Context) ([]byte, error) {
		defer c.waiting.Done()
		return f(ctx)
	})
	return nil, errLater
}

func (s *Server) releaseCaller(rank int, c *caller) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, region := range s.windows {
		region.Abandon(rank)
	}
	for _, handle := range c.handles {
		_ = handle.Close() // nobody is left to tell
	}
	clear(c.handles)
}
