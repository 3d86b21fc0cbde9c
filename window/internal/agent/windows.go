package agent

import (
	"cmp"
	"context"
	"fmt"

	"github.com/casement/casement/window/internal/message"
	"github.com/casement/casement/window/internal/node"
	"github.com/casement/casement/window/internal/rma"
	"github.com/casement/casement/window/internal/transport"
)

// Expose serves a window under an id that all its ranks use.
func (s *Server) Expose(id int64, r *node.Region) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.windows[id] = r
}

// Withdraw undoes Expose. Once it returns, no request touches the window's data. If a death has cut
// the window's Free short, other ranks may still be using the window, and their requests get the
// error death.
func (s *Server) Withdraw(id int64, death error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.windows, id)
	if death != nil {
		s.cutShort[id] = death
	}
}

func (s *Server) serveWindow(req transport.Request, c *caller, o op, r *message.Reader) ([]byte, error) {
	id, part := r.Int(), r.Upto(node.MaxMembers)
	region := s.windows[id]
	if region == nil {
		return nil, cmp.Or(s.cutShort[id], message.ErrFreed)
	}
	if part >= region.Parts() {
		return nil, fmt.Errorf("part %d is %w", part, message.ErrRange)
	}
	if o == opLock || o == opUnlock {
		return serveLock(req, c, o, r, region, part)
	}
	mem, ok := region.Part(part)
	if !ok {
		return nil, fmt.Errorf("part %d is %w: it is another process's memory", part, message.ErrRange)
	}
	node.RaceSync()
	defer node.RaceSync()
	if o == opGet {
		return s.get(mem, r)
	}
	defer region.NotifyChange(part)
	switch o {
	case opPut:
		defer rma.Fence()
		return nil, put(mem, r)
	case opAccumulate:
		return nil, accumulate(mem, r)
	}
	return s.atomic(mem, r)
}

func serveLock(req transport.Request, c *caller, o op, r *message.Reader, region *node.Region, part int) ([]byte, error) {
	hold := node.Hold{Rank: req.From, Shared: r.Bool()}
	if err := r.End(); err != nil {
		return nil, err
	}
	if o == opUnlock {
		return nil, region.Unlock(part, hold)
	}
	return c.replyLater(req, func(ctx context.Context) ([]byte, error) {
		ownerDied, err := region.Lock(ctx, ctx, part, hold)
		return message.Writer(nil).Bool(ownerDied), err
	})
}

func accumulate(mem []byte, r *message.Reader) error {
	how := rma.Reduction{Op: rma.Op(r.Upto(int(rma.Max))), Float: r.Bool()}
	err := checkPieces(*r, mem, rma.CheckWords)
	for err == nil && r.More() {
		err = how.Accumulate(mem, r.Int(), r.Bytes())
	}
	return err
}

func (s *Server) atomic(mem []byte, r *message.Reader) ([]byte, error) {
	how, disp, operand, expected := rma.Atomic(r.Upto(int(rma.CompareAndSwap))), r.Int(), r.Int(), r.Int()
	if err := r.End(); err != nil {
		return nil, err
	}
	words, err := rma.Words(mem, disp, rma.WordSize)
	if err != nil {
		return nil, err
	}
	return s.reply[:0].Int(how.Apply(&words[0], operand, expected)), nil
}

// checkPieces reads the rest of a request beforehand, so that nothing is written unless all of it is sound.
func checkPieces(r message.Reader, mem []byte, check func(size, disp, n int64) error) error {
	for r.More() {
		if err := check(int64(len(mem)), r.Int(), int64(len(r.Bytes()))); err != nil {
			return err
		}
	}
	return r.End()
}

func put(mem []byte, r *message.Reader) error {
	if err := checkPieces(*r, mem, rma.Check); err != nil {
		return err
	}
	for r.More() {
		disp, src := r.Int(), r.Bytes()
		rma.Copy(mem[disp:][:len(src)], src)
	}
	return nil
}

func (s *Server) get(mem []byte, r *message.Reader) ([]byte, error) {
	s.reply = s.reply[:0]
	for r.More() {
		disp, n := r.Int(), r.Upto(maxPayload-len(s.reply))
		if err := rma.Check(int64(len(mem)), disp, int64(n)); err != nil {
			return nil, err
		}
		s.reply = append(s.reply, mem[disp:][:n]...)
	}
	return s.reply, r.End()
}
