package object

import (
	"encoding/binary"
	"fmt"

	"github.com/casement/casement/codec"
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
)

// NewEncoder returns the encoder for the messages or values of an object in a's segment. c may be nil.
func NewEncoder[T any](a *Attachment, c codec.Codec) (*layout.Encoder[T], error) {
	return layout.NewEncoder[T](c, int(a.Segment.Heap.Largest()))
}

// marshalTypes joins descriptors, each after its length in four bytes.
func marshalTypes(types []*layout.Type) (b []byte) {
	for _, t := range types {
		descriptor := t.Marshal()
		b = binary.LittleEndian.AppendUint32(b, uint32(len(descriptor)))
		b = append(b, descriptor...)
	}
	return b
}

// Types returns the recorded types of an object of kind k, one for each of k's roles.
func (e Entry) Types(k Kind) []*layout.Type {
	types := make([]*layout.Type, len(k.Roles()))
	b := e.descriptors()
	for i := range types {
		if len(b) < 4 || int(binary.LittleEndian.Uint32(b)) > len(b)-4 {
			fault.Corrupt("the recorded type is cut short")
		}
		end := 4 + int(binary.LittleEndian.Uint32(b))
		t, err := layout.Parse(b[4:end])
		if err != nil {
			fault.Corrupt("the recorded type: %v", err)
		}
		types[i], b = t, b[end:]
	}
	return types
}

// requireTypes returns an error that names the first difference from the recorded types.
func (e Entry) requireTypes(k Kind, wanted []*layout.Type) error {
	for i, recorded := range e.Types(k) {
		if diff := wanted[i].Diff(recorded); diff != "" && !wanted[i].IsRawFormOf(recorded) {
			return fmt.Errorf("%w: %s%s", fault.ErrTypeMismatch, k.Roles()[i].prefix(), diff)
		}
	}
	return nil
}
