package layout

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"reflect"
	"sync"
	"unsafe"

	"github.com/casement/casement/codec"
	"github.com/casement/casement/internal/fault"
)

// An Encoder copies values of type T in and out of bytes. Any number of goroutines may use it.
//
// Reflection and users' methods get the address of a copy of a T. So the caller's own T can stay on
// its stack, which matters to the types that need neither reflection nor such methods.
type Encoder[T any] struct {
	// A flat T, a string or a basic slice is its own encoding, unless it omits a field.
	flat bool
	unit int // the element size of such a string or slice, else 0
	// setsAll says that the plan sets every part of a T, so that it need not start from zero.
	setsAll        bool
	mayRunUserCode bool

	typ     *Type
	codec   codec.Codec
	largest int
	// Limit, unless it is nil, lowers largest for the time being. It is called only for a long
	// encoding.
	Limit func() int
}

// NewEncoder returns T's encoder, or an error that names the field which cannot be shared. With a
// codec, it takes any T. It refuses to build an encoding of more than largest bytes.
func NewEncoder[T any](c codec.Codec, largest int) (*Encoder[T], error) {
	e := new(Encoder[T])
	if err := e.Init(c, largest); err != nil {
		return nil, err
	}
	return e, nil
}

// MustDescribe returns the type that an object of Ts records, for a T that is known to be allowed. c may be nil.
func MustDescribe[T any](c codec.Codec) *Type {
	e, err := NewEncoder[T](c, 0)
	if err != nil {
		panic(err)
	}
	return e.Type()
}

// Init is NewEncoder for an encoder that the caller has allocated.
func (e *Encoder[T]) Init(c codec.Codec, largest int) error {
	if c != nil {
		t, err := codecType(c.Name())
		*e = Encoder[T]{typ: t, codec: c, mayRunUserCode: true, largest: largest}
		return err
	}
	t, err := describeValue(reflect.TypeFor[T]())
	if err != nil {
		return err
	}
	*e = Encoder[T]{typ: t, setsAll: !t.extended && !t.omits, mayRunUserCode: !t.planned, largest: largest}
	if !t.omits {
		e.flat, e.unit = t.flat, t.Unit()
	}
	return nil
}

func codecType(name string) (*Type, error) {
	if name == "" || len(name) > maxName {
		return nil, fmt.Errorf("%w: a codec's name must have 1 to %d bytes, not %d", fs.ErrInvalid, maxName, len(name))
	}
	t := &Type{kind: KindCodec, name: name}
	return t, t.finish()
}

// describedValues has describeValue's results, by the Go type. A program has only so many types.
var describedValues sync.Map

// describeValue returns the Type of rt, with a plan for it and for each part that can have a plan.
func describeValue(rt reflect.Type) (*Type, error) {
	if known, ok := describedValues.Load(rt); ok {
		return known.(*Type), nil
	}
	t, err := describeAny(rt, inValue)
	if err != nil {
		return nil, err
	}
	needPlans := []*Type{t}
	if !t.planned {
		needPlans = t.entries()
	}
	for _, part := range needPlans {
		if part.planned {
			part.plan = plan(nil).add(part, 0, AsValue)
		}
	}
	describedValues.Store(rt, t)
	return t, nil
}

// Type returns what an object records for T.
func (e *Encoder[T]) Type() *Type { return e.typ }

// limit returns the most bytes that a long encoding may have now.
func (e *Encoder[T]) limit() int {
	if e.Limit == nil {
		return e.largest
	}
	return min(e.Limit(), e.largest)
}

// IsFlat reports whether the memory of a T is its encoding.
func (e *Encoder[T]) IsFlat() bool { return e.flat }

// RequireNoCodec returns the error of a call that works in place, and so would bypass a codec.
func (e *Encoder[T]) RequireNoCodec() error {
	if e.codec != nil {
		return errInPlace
	}
	return nil
}

// MayRunUserCode reports whether Decode may call a codec or a marshaler, which can refuse or panic.
func (e *Encoder[T]) MayRunUserCode() bool { return e.mayRunUserCode }

// View returns v's encoding without copying, if v's memory is its encoding. The bytes are
// read-only.
func (e *Encoder[T]) View(v *T) ([]byte, bool) {
	if e.flat {
		return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)), true
	}
	if e.unit == 0 {
		return nil, false
	}
	s := (*span)(unsafe.Pointer(v))
	return unsafe.Slice(s.data, s.len*e.unit), true
}

// Encode returns v's encoding, and a buffer that the caller must recycle afterwards. The buffer may
// be nil. Encode fails as Append does.
func (e *Encoder[T]) Encode(v *T) ([]byte, *Buffer, error) {
	if view, ok := e.View(v); ok {
		return view, nil, nil
	}
	b := NewBuffer()
	if err := e.Append(b, v); err != nil {
		b.Recycle()
		return nil, nil, err
	}
	return b.Bytes, b, nil
}

// Append appends v's encoding to b. An error names the field at fault, and matches fs.ErrInvalid,
// or fault.ErrNeverFits for a value that is too large.
func (e *Encoder[T]) Append(b *Buffer, v *T) error {
	switch view, ok := e.View(v); {
	case ok && len(view) <= unmeasured:
		b.Bytes = append(b.Bytes, view...)
		return nil
	case e.codec != nil:
		encoded, err := e.codec.Marshal(new(*v))
		if err != nil {
			return userFailure(fs.ErrInvalid, e.typ.String(), err)
		}
		return b.appendFitting(encoded, e.limit)
	case e.typ.planned:
		return e.typ.appendPlanned(b, unsafe.Pointer(v), e.limit)
	}
	return e.typ.appendWalked(b, unsafe.Pointer(new(*v)), e.limit)
}

// unmeasured is how many bytes of an encoding are built without measuring the value first. A longer
// encoding is abandoned, measured, and begun again.
const unmeasured = 64 << 10

func (t *Type) appendPlanned(b *Buffer, v unsafe.Pointer, limit func() int) error {
	start := len(b.Bytes)
	if t.Unit() > 0 { // a whole string or slice is encoded without a count
		err := b.appendFitting(t.memory(v), limit)
		t.clearOmitted(b.Bytes[start:])
		return err
	}
	out, err := t.plan.encode(b.Bytes, v, start+unmeasured)
	if err != nil {
		size := t.plan.size(v)
		if err := RequireFit(size, limit()); err != nil {
			return err
		}
		b.grow(size)
		out, _ = t.plan.encode(b.Bytes, v, math.MaxInt)
	}
	b.Bytes = out
	return nil
}

func (t *Type) appendWalked(b *Buffer, v unsafe.Pointer, limit func() int) error {
	start := len(b.Bytes)
	w := writer{b.Bytes, start + unmeasured}
	err := w.value(t, v, 0)
	if err == nil {
		b.Bytes = w.out
		return nil
	}
	if errors.Is(err, errOverrun) || errors.Is(err, errTooDeep) {
		return t.appendMeasured(b, v, limit())
	}
	return err
}

func (t *Type) appendMeasured(b *Buffer, v unsafe.Pointer, largest int) error {
	size, err := t.measure(v, largest)
	if err != nil {
		return err
	}
	b.grow(size)
	w := writer{b.Bytes, len(b.Bytes) + largest}
	err = w.value(t, v, 0)
	switch {
	case err == nil:
		b.Bytes = w.out
	case errors.Is(err, errOverrun): // a marshaler has given more than when it was measured
		return RequireFit(largest+1, largest)
	}
	return err
}

// Decode sets *v from src, which may be damaged or unaligned, and keeps none of src. An empty slice
// comes back nil. An error either matches ErrMalformed, after which *v may be partly set, or
// satisfies IsUndecodable.
func (e *Encoder[T]) Decode(src []byte, v *T) error {
	p := unsafe.Pointer(v)
	if size := int(unsafe.Sizeof(*v)); e.flat && len(src) == size {
		copy(unsafe.Slice((*byte)(p), size), src[:size]) // a constant size, so a small copy is inlined
		return nil
	}
	if !e.setsAll {
		return e.decodeIntoZero(src, v)
	}
	return decode(e.typ, e.typ.plan, src, p)
}

// MessageError returns the caller's error for a message on which Decode has failed with err. If a
// codec or a marshaler has refused the message, the error is a *codec.DecodeError with a copy of
// the message. Any other failure is damage.
func MessageError(message []byte, err error) error {
	if IsUndecodable(err) {
		return &codec.DecodeError{Data: bytes.Clone(message), Err: err}
	}
	return fault.Damage("a message: " + err.Error())
}

// decodeIntoZero is Decode for a type whose encoding does not set every part of the value.
func (e *Encoder[T]) decodeIntoZero(src []byte, v *T) error {
	if !e.mayRunUserCode {
		clear(unsafe.Slice(v, 1))
		return decode(e.typ, e.typ.plan, src, unsafe.Pointer(v))
	}
	fresh := new(T)
	if e.codec != nil {
		// The codec gets a copy, so that it can neither change nor keep shared memory.
		if err := e.codec.Unmarshal(bytes.Clone(src), fresh); err != nil {
			return userFailure(fault.ErrDecode, e.typ.String(), err)
		}
	} else if err := e.typ.readAll(src, unsafe.Pointer(fresh)); err != nil {
		return err
	}
	*v = *fresh
	return nil
}

// decode sets the value at v, whose type t has the plan p. A string or basic slice that is the
// whole value has no count: its elements are all of src.
func decode(t *Type, p plan, src []byte, v unsafe.Pointer) error {
	switch t.kind {
	case KindString:
		*(*string)(v) = string(src)
	case KindSlice:
		if len(src)%t.elem.size != 0 {
			return ErrShort
		}
		*(*sliceHeader)(v) = cloneSlice(src, t.elem.size)
		if t.omits {
			t.clearOmitted(t.memory(v))
		}
	default:
		return p.decodeAll(src, v)
	}
	return nil
}
