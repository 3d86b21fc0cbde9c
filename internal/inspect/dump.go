package inspect

import (
	"bytes"
	"fmt"
	"io"
	"strconv"

	"github.com/casement/casement/internal/core"
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/fifo"
	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/heap"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/names"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/table"
)

// Dump writes an object's contents as JSON Lines, a line to each Write, and
// consumes nothing. While w stalls, a few blocks of the object cannot be freed,
// and if it is removed none can.
func Dump(s *core.Segment, name string, w io.Writer) error {
	d := dumper{w: w}
	err := s.Use(core.Spec{Name: name}, func(_ *hazard.Guard, e names.Entry) (bool, error) {
		return true, s.Look(func(eye *hazard.Guard) error { return d.object(e, eye) })
	})
	if err != nil {
		return s.Wrap(fmt.Errorf("object %.300q: %w", name, err))
	}
	return d.failure
}

type dumper struct {
	w       io.Writer
	line    []byte
	failure error // w's
}

func (d *dumper) object(e names.Entry, eye *hazard.Guard) error {
	switch e.Kind() {
	case names.Queue:
		d.queue(e, eye)
	case names.List, names.Map:
		d.table(e, eye)
	case names.Value:
		t := core.Types(e)[0]
		d.begin("{")
		d.end(t, snapshot(e, e.Body(flatSize(t)), t))
	case names.Domain:
		d.domain(e, eye)
	default:
		return fmt.Errorf("%w: a later release made this %s", fault.ErrVersion, e.Kind())
	}
	return nil
}

func (d *dumper) queue(e names.Entry, eye *hazard.Guard) {
	q, t := fifo.ViewOf(e), core.Types(e)[0]
	left, _ := q.Len(eye) // or a producer who is quicker than we are would keep us for ever
	if left == 0 {
		return
	}
	q.Each(eye, func(message []byte, attempts int) bool {
		d.begin(`{"attempts":`)
		d.line = append(strconv.AppendInt(d.line, int64(attempts), 10), ',')
		left--
		return d.end(t, message) && left > 0
	})
}

func (d *dumper) table(e names.Entry, eye *hazard.Guard) {
	var v table.View
	v.Bind(e)
	types, ordered := core.Types(e), e.Kind() == names.List
	v.Each(eye, table.Key{}, func(k table.Key, value []byte) bool {
		if d.begin(`{"key":`); ordered {
			d.decoded(types[0].AppendOrderedJSON(d.line, k.Order, k.Bytes))
		} else {
			d.decoded(types[0].AppendKeyJSON(d.line, k.Bytes))
		}
		d.line = append(d.line, ',')
		return d.end(types[1], value)
	})
}

// domain goes by the heap, since only the domain's users know how its nodes are linked.
func (d *dumper) domain(e names.Entry, eye *hazard.Guard) {
	domain, t := e.Domain(), core.Types(e)[0]
	guards := map[shm.Offset]*hazard.Record{}
	for at, r := range domain.Shared.Records(domain.Mem) {
		guards[at] = r
	}
	for b := range domain.Heap.Blocks(0, heap.AllPages) {
		maker := guards[b.State.Guard()]
		if maker == nil || b.State.Kind() != heap.Live {
			continue
		}
		eye.Set(0, b.At)
		if state, _ := domain.Heap.Lookup(b.At); state != b.State || maker.Fresh() == b.At {
			continue
		}
		node := b.At + shm.SizeOf[hazard.Link]()
		d.begin(`{"offset":`)
		d.line = append(strconv.AppendUint(d.line, uint64(node), 10), ',')
		if !d.end(t, snapshot(e, node, t)) {
			return
		}
	}
}

func flatSize(t *layout.Type) shm.Offset {
	if t.Width() < 0 {
		fault.Corrupt("its recorded type, %v, is not pointer-free", t)
	}
	return shm.Offset(t.Width())
}

// snapshot copies memory that its users change in place.
func snapshot(e names.Entry, at shm.Offset, t *layout.Type) []byte {
	return bytes.Clone(e.Domain().Mem.Bytes(at, flatSize(t)))
}

func (d *dumper) begin(text string) { d.line = append(d.line[:0], text...) }

func (d *dumper) decoded(line []byte, err error) {
	if d.line = line; err != nil {
		fault.Corrupt("an element: %v", err)
	}
}

// end completes the line with a value and writes it.
func (d *dumper) end(t *layout.Type, value []byte) (ok bool) {
	d.decoded(t.AppendJSON(append(d.line, `"value":`...), value))
	d.line = append(d.line, "}\n"...)
	_, d.failure = d.w.Write(d.line)
	return d.failure == nil
}
