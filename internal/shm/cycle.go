package shm

import "github.com/casement/casement/internal/fault"

// CycleCheck finds a cycle in a damaged list whose nodes are not reused during the
// walk, by Brent's method. The zero value is ready.
type CycleCheck struct {
	checkpoint Offset // the node visited when steps was last a power of two
	steps      uint64
}

// Visit notes one more node, and abandons the operation if the list has a cycle.
func (c *CycleCheck) Visit(node Offset) {
	if node == c.checkpoint {
		fault.Corrupt("a list returns to offset %#x", node)
	}
	c.steps++
	if c.steps&(c.steps-1) == 0 {
		c.checkpoint = node
	}
}
