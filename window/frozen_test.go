package window_test

import (
	"context"
	"iter"
	"reflect"
	"testing"

	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/window"
)

// The interfaces as they were released. Do not edit them: another method would
// break users' fakes, and one fewer their callers.
type (
	releasedQueue interface {
		Push(context.Context, int) error
		TryPush(int) error
		PushBatch(context.Context, []int) (int, error)
		Pop(context.Context) (int, error)
		TryPop() (int, error)
		PopBatch(context.Context, []int) (int, error)
		Receive(context.Context) (window.Delivery[int], error)
		TryReceive() (window.Delivery[int], error)
		All(context.Context) iter.Seq2[int, error]
		CloseSend() error
		Len() (int, error)
		Close() error
	}
	releasedDelivery interface {
		Value() string
		Attempts() int
		Ack() error
		Nack() error
	}
	releasedKeyed[Op any] interface {
		Load(string) (float64, bool, error)
		Store(string, float64) error
		LoadOrStore(string, float64) (float64, bool, error)
		LoadAndDelete(string) (float64, bool, error)
		Update(string, func(float64, bool) (float64, Op)) (float64, error)
		Range(func(string, float64) bool) error
		Len() (int, error)
		Close() error
	}
	releasedList interface {
		releasedKeyed[list.Op]
		RangeFrom(string, func(string, float64) bool) error
	}
)

func sameMethods[Now, Released any](t *testing.T) {
	t.Helper()
	now, released := reflect.TypeFor[Now](), reflect.TypeFor[Released]()
	if !released.Implements(now) {
		t.Errorf("%v has gained or changed a method", now)
	}
	if !now.Implements(released) {
		t.Errorf("%v has lost or changed a method", now)
	}
}

func TestInterfacesAreFrozen(t *testing.T) {
	sameMethods[window.Queue[int], releasedQueue](t)
	sameMethods[window.Delivery[string], releasedDelivery](t)
	sameMethods[window.List[string, float64], releasedList](t)
	sameMethods[window.Map[string, float64], releasedKeyed[hashmap.Op]](t)
}
