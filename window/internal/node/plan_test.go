//go:build !sim

package node

import (
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
)

// planTogether makes a window in each arena, as Allocate does.
func planTogether(t *testing.T, arenas []*Arena, size int64) (regions []*Region) {
	for _, a := range arenas {
		a.PrepareToPlan()
	}
	for _, a := range arenas {
		plan := a.Plan([]int64{size, size}, 1)
		env.OK(t, a.Commit(plan))
		regions = append(regions, env.Must(a.Map(plan, 0, nil)))
	}
	env.Equal(t, "the members' places", regions[1].plan.at, regions[0].plan.at)
	return regions
}

func free(regions []*Region) {
	for _, r := range regions {
		r.Release()
		r.Retire()
	}
}

func TestRangeIsReusedOnlyWhenNobodyHasItMapped(t *testing.T) {
	arenas := join(t, 2)
	first, kept := planTogether(t, arenas, 100), planTogether(t, arenas, 100)
	late := first[1]
	late.mapping.Retain()
	free(first)
	second := planTogether(t, arenas, 100)
	env.Equal(t, "it lies beyond the others", second[0].plan.at > kept[0].plan.at, true)

	part(late, 0)[5] = 1 // after the range has been punched
	late.controls[0].writer.Store(held)
	late.mapping.Release()
	large, third := planTogether(t, arenas, granule), planTogether(t, arenas, 100)
	env.Equal(t, "one that does not fit the gap lies last", large[0].plan.at > second[0].plan.at, true)
	env.Equal(t, "the place", third[0].plan.at, first[0].plan.at)
	env.Same(t, "its contents", part(third[0], 0), make([]byte, 100))
	env.Equal(t, "its lock", third[0].controls[0].writer.Load(), 0)
	for _, regions := range [][]*Region{kept, second, large, third} {
		free(regions)
	}
}
