package testenv

// Keyed is what a list and a hash map have in common.
type Keyed[K comparable, V any, Op ~int] interface {
	Load(K) (V, bool, error)
	Store(K, V) error
	LoadOrStore(K, V) (V, bool, error)
	LoadAndDelete(K) (V, bool, error)
	Delete(K) error
	Clear() error
	Update(K, func(V, bool) (V, Op)) (V, error)
	Range(func(K, V) bool) error
	Len() (int, error)
	Close() error
}

// The values of either package's Op.
const (
	OpKeep = iota
	OpSet
	OpDelete
)
