// Package inspect reads whole segments: every object of a known kind, whether or
// not it is open here, and without its Go types. It opens nothing and allocates
// nothing in the segment, so it disturbs no user.
package inspect

import (
	"github.com/casement/casement/internal/core"
	"github.com/casement/casement/internal/fifo"
	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/names"
	"github.com/casement/casement/internal/table"
)

// Check verifies the heap, the directory and every container.
func Check(s *core.Segment) error {
	return s.Check(func(a *core.Audit, e names.Entry, eye *hazard.Guard) bool {
		switch e.Kind() {
		case names.Queue:
			v := fifo.ViewOf(e)
			v.Audit(a, eye)
		case names.List, names.Map:
			core.Types(e)
			var v table.View
			v.Bind(e)
			v.Audit(a, eye)
		case names.Value:
			core.Types(e)
		default:
			return false
		}
		return true
	})
}
