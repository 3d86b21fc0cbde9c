package core

import (
	"encoding/binary"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/names"
)

// marshal joins descriptors, each after its length in four bytes.
func marshal(types []*layout.Type) (b []byte) {
	for _, t := range types {
		descriptor := t.Marshal()
		b = append(binary.LittleEndian.AppendUint32(b, uint32(len(descriptor))), descriptor...)
	}
	return b
}

// Types returns the types recorded for an object of a known kind: a key's and a
// value's for a list or a map, and otherwise one.
func Types(e names.Entry) []*layout.Type {
	types := make([]*layout.Type, 1, 2)
	if kind := e.Kind(); kind == names.List || kind == names.Map {
		types = types[:2]
	}
	b := e.Layout()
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
