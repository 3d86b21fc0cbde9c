// Package offptr is what linked structures in a segment are made of: typed
// displacements, links that hold them, and guards that say when a block may be
// freed. The containers and the public package offptr are both built on it.
//
// guard.go has the argument for the guards.
package offptr

import "github.com/casement/casement/internal/shm"

// Ptr is the displacement of a T from the start of the segment. Zero is nil.
type Ptr[T any] uint64

// Link is a shared word that points to a T.
type Link[T any] = shm.Word[Ptr[T]]

// Block is the first word of every block that guards look after, and a Ptr[Block]
// points to such a block of any type.
type Block struct {
	// nextRetired links a guard's retired list, which therefore needs no memory and has no limit. That guard's owner
	// writes it. Until the block is retired, the word may hold a stamp.
	nextRetired Link[Block]
}

// Deref returns the address of the T, which must lie in mem.
func (p Ptr[T]) Deref(mem shm.Memory) *T { return shm.At[T](mem, shm.Offset(p)) }

// Offset returns the place of the T.
func (p Ptr[T]) Offset() shm.Offset { return shm.Offset(p) }

// Block forgets the type of a T that is a whole block, and so begins with a Block.
func (p Ptr[T]) Block() Ptr[Block] { return Ptr[Block](p) }
