// Package codec lets a container store values in an encoding of your choice. Use a codec
// for types that change while programs run, or that programs in other languages read.
//
// Without a codec, a container records the layout of its type, and only a type of the same
// layout may open it. With a codec, the container records the codec's name. Any Go type may
// then open it with a codec of that name. A []byte may open it with no codec, for the raw
// bytes.
//
// Pass a codec, such as [JSON], to the WithCodec option of a container. Keys never go
// through the codec.
package codec

import (
	"encoding/json"
	"fmt"

	"github.com/casement/casement/internal/fault"
)

// Codec turns values of a container's type T into bytes and back. Any number of goroutines
// may call it at once.
type Codec interface {
	// Name identifies the encoding, in 1 to 1,024 bytes. The values of a codec named
	// "json" are shown as JSON by the casement command.
	Name() string
	// Marshal encodes v, which is a *T. Its error comes back wrapped, and matches fs.ErrInvalid too.
	Marshal(v any) ([]byte, error)
	// Unmarshal decodes data into v, which points to a zero T. It must not keep data.
	// Its error comes back wrapped, and matches ErrDecode too.
	Unmarshal(data []byte, v any) error
}

// JSON is encoding/json, under the name "json".
var JSON Codec = jsonCodec{}

// ErrDecode means that what is stored does not fit this T: a codec's Unmarshal, or a
// type's UnmarshalBinary, has refused it. The container is not damaged.
var ErrDecode = errDecode()

// As in io/fs, this keeps an internal name out of the documentation.
func errDecode() error { return fault.ErrDecode }

// DecodeError is the error for a message that a call has taken from a queue or a topic and could
// not decode. It holds the message, which is therefore not lost. It matches ErrDecode.
type DecodeError struct {
	Data []byte // a copy of the message, as it was stored
	Err  error  // the cause, which wraps the error of Unmarshal or UnmarshalBinary
}

func (e *DecodeError) Error() string {
	return fmt.Sprintf("a message of %d bytes: %v", len(e.Data), e.Err)
}

// Unwrap returns the cause.
func (e *DecodeError) Unwrap() error { return e.Err }

// Is reports whether target is ErrDecode.
func (e *DecodeError) Is(target error) bool { return target == ErrDecode }

type jsonCodec struct{}

func (jsonCodec) Name() string                       { return "json" }
func (jsonCodec) Marshal(v any) ([]byte, error)      { return json.Marshal(v) }
func (jsonCodec) Unmarshal(data []byte, v any) error { return json.Unmarshal(data, v) }
