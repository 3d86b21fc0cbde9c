//go:build !sim

package object_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	env "github.com/casement/casement/internal/testing/testenv"
)

func use(a *object.Attachment, spec object.Spec) error {
	return a.Directory.Use(spec, func(object.Entry) error { return nil })
}

func names(t *testing.T, a *object.Attachment) (all []string) {
	env.OK(t, a.Directory.Each(func(e object.Entry, _ *offptr.Guard) { all = append(all, e.Name()) }))
	slices.Sort(all)
	return all
}

func TestBadSpecsMakeNothing(t *testing.T) {
	a := newAttachment(t)
	twoTypes, mustExist := cellSpec(cellV1, "cell"), cellSpec(cellV1, "cell")
	twoTypes.Types = append(twoTypes.Types, twoTypes.Types...)
	mustExist.MustExist = true
	env.Is(t, use(a, cellSpec(cellV1, "")), fs.ErrInvalid, "name")
	env.Is(t, use(a, cellSpec(cellV1, strings.Repeat("n", object.MaxName+1))), fs.ErrInvalid, "name")
	env.Is(t, use(a, twoTypes), fs.ErrInvalid, "1 types, not 2")
	env.Is(t, use(a, mustExist), fs.ErrNotExist)
	env.Is(t, use(a, object.Spec{Name: "cell", Kind: cellV1}), fs.ErrNotExist)
	env.Equal(t, "blocks in use", blocksInUse(a), 0)
}

func TestEachListsEveryNameOnce(t *testing.T) {
	a := newAttachment(t)
	want := []string{strings.Repeat("n", object.MaxName), "\x00"}
	for i := range 2 * a.Segment.Geometry.Buckets { // so that some share a bucket
		want = append(want, fmt.Sprint(i))
	}
	for _, name := range slices.Repeat(want, 2) {
		env.OK(t, use(a, cellSpec(cellV1, name)))
	}
	env.OK(t, a.Remove(cellV1, want[0]))
	env.Same(t, "names", names(t, attach(t, a)), slices.Sorted(slices.Values(want[1:])))
	env.OK(t, a.Check())
}

func TestInitFillsAZeroedBodyBeforeOthersSeeIt(t *testing.T) {
	const size = 200
	a := newAttachment(t)
	other, spec, inits := attach(t, a), cellSpec(otherKind, "cell"), 0
	spec.BodySize = size
	for _, outcome := range []error{io.EOF, nil} { // the second reuses the block of the first
		spec.Init = func(e object.Entry) error {
			inits++
			body := e.Env().Mem.Bytes(e.Body(size), size)
			env.Equal(t, "misalignment", e.Body(size)%shm.CacheLine, 0)
			env.Same(t, "body", body, make([]byte, size))
			env.Same(t, "names", names(t, other), nil)
			copy(body, env.Pattern(1, size))
			return outcome
		}
		env.Equal(t, "blocks in use", blocksInUse(a), 0)
		env.Equal(t, "error", use(a, spec), outcome)
	}
	env.OK(t, other.Directory.Use(spec, func(e object.Entry) error {
		env.Same(t, "body", e.Env().Mem.Bytes(e.Body(size), size), env.Pattern(1, size))
		env.Is(t, fault.Try(func() { e.Body(size + 1) }), fault.ErrCorrupt, "too small")
		return nil
	}))
	env.Equal(t, "inits", inits, 2)
}

func TestLoserOfACreationUsesTheWinnersObject(t *testing.T) {
	a := newAttachment(t)
	var winner *cell
	spec := cellSpec(cellV1, "cell")
	spec.Init = func(object.Entry) error {
		winner = open(attach(t, a, cellV1), "cell")
		return nil
	}
	loser := env.Must(tryOpen(a, spec, hooks{}))
	b := winner.fill()
	env.Equal(t, "the loser's link", loser.link.Load(), b)
	env.Equal(t, "blocks in use: an entry, two guards and the cell's", blocksInUse(a), 4)
}

func TestKindVersionAndTypesMustMatch(t *testing.T) {
	a := newAttachment(t)
	env.OK(t, use(a, cellSpec(cellV1, "cell")))
	floats := cellSpec(cellV1, "cell")
	floats.Types = typesOf[float64]()
	env.Is(t, use(a, floats), fault.ErrTypeMismatch, "value: ", "float64", "int64")
	env.Is(t, use(a, cellSpec(otherKind, "cell")), fault.ErrTypeMismatch, "belongs to a cell")
	env.Is(t, use(a, cellSpec(cellV3, "cell")), fault.ErrVersion, "has version 1", "knows version 3")
	env.Is(t, a.Remove(otherKind, "cell"), fault.ErrTypeMismatch)
	env.OK(t, use(a, object.Spec{Name: "cell", Kind: cellV1}))
	env.OK(t, use(a, object.Spec{Name: "cell"}))
}

func TestAnExtendedTypeIsRecorded(t *testing.T) {
	a := newAttachment(t)
	spec := cellSpec(cellV1, "cell")
	spec.Types = []*layout.Type{env.Must(object.NewEncoder[[]string](a, nil)).Type()}
	env.OK(t, a.Directory.Use(spec, func(e object.Entry) error {
		env.Equal[object.Kind](t, "kind", e.Kind(), cellV1)
		env.Equal(t, "type", e.Types(cellV1)[0].String(), "[]string")
		return nil
	}))
	env.Is(t, use(a, cellSpec(cellV1, "cell")), fault.ErrTypeMismatch, "recorded as []string")
	env.Is(t, use(a, cellSpec(cellV3, "cell")), fault.ErrVersion, "has version 1")
	env.OK(t, a.Remove(cellV1, "cell"))
}

func TestObjectsOfALaterReleaseAreLeftAlone(t *testing.T) {
	for kind, name := range map[cellKind]string{cellV3: "cell", otherKind: "object of kind 101"} {
		a := newAttachment(t)
		later := attach(t, a, kind)
		c := env.Must(tryOpen(later, cellSpec(kind, "new"), hooks{}))
		b := c.fill()
		env.OK(t, later.Close())

		env.OK(t, a.Directory.Use(object.Spec{Name: "new"}, func(e object.Entry) error {
			env.Equal(t, "kind", e.Kind(), nil)
			env.Equal(t, "kind's name", e.KindName(), name)
			return nil
		}))
		env.OK(t, a.Check())
		env.Equal(t, "it was removed", a.Remove(cellV1, "new") == nil, false)
		env.Equal(t, "its block is in use", inUse(a, b), true)
	}
}

func TestRemoveWaitsForTheLivingOnlyAndFreesEverything(t *testing.T) {
	a := newAttachment(t)
	c := open(attach(t, a, cellV1), "cell")
	c.fill()
	c.empty()
	c.fill()
	env.Is(t, a.Remove(cellV1, "cell"), fault.ErrBusy, `cell "cell"`)
	env.OK(t, c.Close())
	abandon(t, a, "cell")
	env.OK(t, a.Remove(cellV1, "cell"))
	env.Is(t, a.Remove(cellV1, "cell"), fs.ErrNotExist)
	env.OK(t, a.Check())
	env.Equal(t, "blocks in use", blocksInUse(a), 0)
}

func TestRemovedObjectStaysWhileItIsUsed(t *testing.T) {
	a := newAttachment(t)
	other, c := attach(t, a, cellV1), open(a, "cell")
	b := c.fill()
	env.OK(t, c.Close())
	env.OK(t, a.Directory.Use(object.Spec{Name: "cell"}, func(object.Entry) error {
		env.OK(t, errors.Join(other.Remove(cellV1, "cell"), other.Check()))
		env.Same(t, "names", names(t, other), nil)
		env.Equal(t, "its block is in use", inUse(a, b), true)
		return nil
	}))
	env.OK(t, a.Maintenance.Recover())
	env.Equal(t, "blocks in use", blocksInUse(a), 0)
}

func TestCheckAccountsForEveryBlock(t *testing.T) {
	a := newAttachment(t)
	first, second := open(a, "first"), open(a, "second")
	mine, theirs := first.fill(), second.fill()
	loose := block(env.Must(a.Allocator.NewLoose(cellSize)))
	for wrong, finding := range map[block]string{0: "has lost", theirs: "not one of its", loose: "not one of its", mine + 16: "not one of its"} {
		first.link.Store(wrong)
		env.Is(t, a.Check(), fault.ErrCorrupt, `cell "first"`, finding)
	}
	first.link.Store(mine)
	env.OK(t, a.Check())
}
