package agent

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"testing"
	"time"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/structures/keyed"
	ilist "github.com/casement/casement/internal/structures/list"
	iqueue "github.com/casement/casement/internal/structures/queue"
	"github.com/casement/casement/internal/sys"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/window/internal/message"
	"github.com/casement/casement/window/internal/node"
	"github.com/casement/casement/window/internal/transport"
)

// echo is the wire of a rank that talks to itself.
type echo struct{ frames []transport.Frame }

func (e *echo) Sending() bool { return false }

func (e *echo) Send(f transport.Frame) error {
	f.Body = bytes.Clone(f.Body)
	e.frames = append(e.frames, f)
	return nil
}

func (e *echo) Poll() (f transport.Frame, ok bool, err error) {
	ok = len(e.frames) > 0
	if ok {
		f, e.frames = e.frames[0], e.frames[1:]
	}
	return f, ok, nil
}

type note struct {
	Title string
	When  time.Time
}

// The fixture's window, and its handles.
const theWindow, partSize, theQueue, theList = 1, 64, 1, 2

// fixture is a server with a window in the middle of memory, a queue and a list.
type fixture struct {
	endpoint *transport.Endpoint
	segment  *segment.Segment
	memory   [3][partSize / 8]int64
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newFixture(t testing.TB) *fixture {
	f := &fixture{segment: must(segment.Anonymous(64 << 20))}
	arena := must(node.Format(must(sys.CreateAnonymous()), 1, 0))
	plan := arena.Plan([]int64{0}, 1)
	if err := errors.Join(arena.Join(0), arena.Commit(plan)); err != nil {
		t.Fatal(err)
	}
	region := must(arena.Map(plan, 0, unsafe.Slice((*byte)(unsafe.Pointer(&f.memory[1])), partSize)))
	server := NewServer(f.segment)
	server.Expose(theWindow, region)
	f.endpoint = transport.Open(transport.Config{
		Wire: new(echo), Size: 1, Handle: server.Handle, Doorbell: arena.Doorbell, Gone: func(int) bool { return false },
	})
	t.Cleanup(func() {
		f.endpoint.Close()
		region.Release()
		if err := errors.Join(arena.Close(), f.segment.Close()); err != nil {
			t.Error(err)
		}
	})
	client, notes := NewClient(f.endpoint), noteEncoder.Type()
	must(client.Open(t.Context(), t.Context(), 0, iqueue.Kind, "queue", 0, notes))
	must(client.Open(t.Context(), t.Context(), 0, ilist.Kind, "list", 0, must(layout.NewOrdered[int32]()).Type(), notes))
	return f
}

// ask calls off a request that would wait.
func (f *fixture) ask(request []byte) error {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_, err := f.endpoint.CallToCompletion(ctx, 0, request)
	return err
}

// checkSound fails if anything outside the window has changed, or a container
// holds what its users cannot read.
func (f *fixture) checkSound(t interface{ Fatal(...any) }) {
	if f.memory[0] != f.memory[2] || f.memory[0] != [partSize / 8]int64{} {
		t.Fatal("a stray write: ", f.memory)
	}
	q, l := must(queue.Open[note](f.segment, "queue")), must(list.Open[int32, note](f.segment, "list"))
	var err error
	for err == nil {
		_, err = q.TryPop()
	}
	if errors.Is(err, queue.ErrEmpty) || errors.Is(err, io.EOF) {
		err = nil
	}
	if err := errors.Join(err, l.Range(func(int32, note) bool { return true }), q.Close(), l.Close()); err != nil {
		t.Fatal(err)
	}
}

func onWindow(o op) message.Writer { return Target{Window: theWindow}.begin(nil, o) }

func push(value []byte) message.Writer {
	return batch{1, value}.write(opPush.begin(nil).Int(theQueue).Bool(false))
}

func store(key keyed.Key, value []byte) message.Writer {
	w := writeKey(opChange.begin(nil).Int(theList), key).Bool(false)
	return entry{true, value}.write(entry{}.write(w)).Bool(true)
}

var (
	noteEncoder = must(layout.NewEncoder[note](nil, 100))
	aNote, _, _ = noteEncoder.Encode(&note{"title", time.Unix(1, 2)})
	aKey        = keyed.Key{Order: 1<<63 + 5}
	aWord       = bytes.Repeat([]byte{1}, 8)
)

func soundRequests() []message.Writer {
	return []message.Writer{
		opFlush.begin(nil), onWindow(opPut).Int(56).Bytes(aWord), onWindow(opGet).Int(8).Int(56),
		onWindow(opAccumulate).Int(0).Bool(true).Int(56).Bytes(aWord), onWindow(opAtomic).Int(1).Int(56).Int(1).Int(0),
		onWindow(opLock).Bool(true), onWindow(opUnlock).Bool(true),
		push(aNote), opReceive.begin(nil).Int(theQueue).Bool(true), opSettle.begin(nil).Int(theQueue).Int(1).Bool(false),
		opPop.begin(nil).Int(theQueue).Bool(true).Int(3), opLen.begin(nil).Int(theList),
		store(aKey, aNote), writeKey(opLoad.begin(nil).Int(theList), aKey), writeKey(opScan.begin(nil).Int(theList), aKey),
		opOpen.begin(nil).Int(int64(object.TagOf(iqueue.Kind))).Text("other").Int(0).Bytes(must(layout.Flat[int]()).Marshal()),
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	f := newFixture(t)
	for i, c := range []struct {
		request message.Writer
		want    error
	}{
		{nil, message.ErrMalformed},
		{op(99).begin(nil), message.ErrMalformed},
		{Target{Window: 7}.begin(nil, opGet), message.ErrFreed},
		{Target{Window: theWindow, Part: 1}.begin(nil, opGet), message.ErrRange},
		{onWindow(opPut).Int(0).Bytes(aWord).Int(57).Bytes(aWord), message.ErrRange},
		{onWindow(opPut).Int(0).Bytes(aWord).Int(8).Int(9), message.ErrMalformed},
		{onWindow(opPut).Int(-8).Bytes(aWord), message.ErrRange},
		{onWindow(opGet).Int(math.MaxInt64).Int(8), message.ErrRange},
		{onWindow(opGet).Int(0).Int(math.MaxInt64), message.ErrMalformed},
		{onWindow(opAtomic).Int(0).Int(4).Int(1).Int(0), message.ErrMisaligned},
		{onWindow(opAtomic).Int(3).Int(0).Int(1).Int(0), message.ErrMalformed},
		{onWindow(opAccumulate).Int(0).Bool(false).Int(0).Bytes(aWord[:7]), message.ErrMisaligned},
		{onWindow(opUnlock).Bool(false), message.ErrNotLocked},
		{opOpen.begin(nil).Int(int64(object.TagOf(iqueue.Kind))).Text("q").Int(0).Text("no type"), message.ErrMalformed},
		{opOpen.begin(nil).Int(int64(object.TagOf(iqueue.Kind))).Text("queue").Int(0), message.ErrMalformed},
		{opLen.begin(nil).Int(9), segment.ErrClosed},
		{opPop.begin(nil).Int(theList).Bool(false).Int(1), message.ErrMalformed},
		{opSettle.begin(nil).Int(theQueue).Int(1).Bool(true), fs.ErrInvalid},
		{push(aNote[1:]), message.ErrMalformed},
		{store(aKey, aNote[1:]), message.ErrMalformed},
		{store(keyed.Key{}, aNote), message.ErrMalformed},
	} {
		if _, err := f.endpoint.Call(t.Context(), 0, c.request); !errors.Is(err, c.want) {
			t.Errorf("request %d: got %v, want %v", i, err, c.want)
		}
	}
	f.checkSound(t)
	if f.memory[1] != f.memory[0] {
		t.Error("a refused request wrote", f.memory[1])
	}
	for i, request := range soundRequests() {
		if _, err := f.endpoint.Call(t.Context(), 0, request); err != nil {
			t.Errorf("sound request %d: %v", i, err)
		}
	}
}

func TestDamagedRequestsDoNoHarm(t *testing.T) {
	f, sound := newFixture(t), soundRequests()
	rapid.Check(t, func(t *rapid.T) {
		for _, request := range sound {
			damaged := bytes.Clone(request)
			// The first two bytes stay, since closing the handle would end the test early.
			if at := rapid.IntRange(2, len(damaged)+2).Draw(t, "at"); at < len(damaged) {
				damaged[at] = rapid.Byte().Draw(t, "byte")
			}
			_ = f.ask(damaged[:len(damaged)-rapid.SampledFrom([]int{0, 0, 0, 1}).Draw(t, "cut")])
		}
		f.checkSound(t)
	})
}

func FuzzRequest(f *testing.F) {
	for _, request := range soundRequests() {
		f.Add([]byte(request))
	}
	f.Fuzz(func(t *testing.T, request []byte) {
		fixture := newFixture(t)
		_ = fixture.ask(request)
		fixture.checkSound(t)
	})
}
