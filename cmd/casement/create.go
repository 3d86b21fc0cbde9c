package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/casement/casement/codec"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	isegment "github.com/casement/casement/internal/segment"
	icache "github.com/casement/casement/internal/structures/cache"
	"github.com/casement/casement/internal/structures/hashmap"
	ilist "github.com/casement/casement/internal/structures/list"
	iqueue "github.com/casement/casement/internal/structures/queue"
	"github.com/casement/casement/internal/structures/semaphore"
	iskiplist "github.com/casement/casement/internal/structures/skiplist"
	itopic "github.com/casement/casement/internal/structures/topic"
	"github.com/casement/casement/segment"
)

var creatableKinds = []object.Kind{iqueue.Kind, itopic.Kind, hashmap.Kind, icache.Kind, iskiplist.Kind, ilist.Kind, semaphore.Kind}

func creatableKindNames() (names []string) {
	for _, kind := range creatableKinds {
		names = append(names, kind.Name())
	}
	return names
}

// creatableTypes are recorded as the C library and the Python package record them.
var creatableTypes = map[string]*layout.Type{
	"string": layout.MustDescribe[string](nil),
	"bytes":  layout.MustDescribe[[]byte](nil),
	"json":   layout.MustDescribe[[]byte](codec.JSON),
	"int64":  layout.MustDescribe[int64](nil),
}

func newCreate() *cobra.Command {
	c := creation{bounds: newBounds()}
	var segmentSize string
	typeNames := slices.Sorted(maps.Keys(creatableTypes))
	cmd := &cobra.Command{
		Use:   "create NAME KIND OBJECT",
		Short: "Make an object of strings, bytes, integers or JSON",
		Long: `Make a queue, topic, map, cache, skiplist, list or semaphore, which programs can
then open. Only Go opens a skiplist or a list; C and Python open the other kinds.
Keys are strings. With --segment-size it makes a missing segment too.

An object that exists is no error, if it has this kind and type. It keeps its
contents, and takes the bounds that are given. A cache and a semaphore need a
bound.

` + boundsHelp,
		Example: `  casement create jobs queue todo --segment-size 1GiB
  casement create jobs queue work --type json --limit 10000
  casement create web cache pages --type bytes --max-bytes 64MiB
  casement create jobs semaphore gpu --limit 2`,
		Args:              arguments(cobra.ExactArgs(3)),
		ValidArgsFunction: completeCreate,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := c.parse(args[1], args[2], cmd.Flags().Changed("type")); err != nil {
				return usageError{err}
			}
			if cmd.Flags().Changed("segment-size") {
				if err := createSegment(args[0], segmentSize); err != nil {
					return err
				}
			}
			err := attach(args[0], "casement create", c.run)
			if errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("%w; --segment-size makes a segment", err)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&c.typeName, "type", "string", "the `TYPE` of the messages or values: "+strings.Join(typeNames, ", "))
	_ = cmd.RegisterFlagCompletionFunc("type", cobra.FixedCompletions(typeNames, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	cmd.Flags().Var(&c.limit, "limit", "a queue holds at most `N` messages, or a semaphore has so many permits")
	cmd.Flags().Var(&c.maxBytes, "max-bytes", "the bound in bytes, a `SIZE`")
	cmd.Flags().StringVar(&segmentSize, "segment-size", "", "make the segment if it is missing, with this `SIZE` as its ceiling")
	return cmd
}

func completeCreate(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) == 1 {
		return offer(creatableKindNames())
	}
	return completeSegment(cmd, args, typed)
}

// parseCeiling reads the value of a flag that gives a segment's ceiling.
func parseCeiling(flag, text string) (int64, error) {
	ceiling, err := parseSize(text)
	if err := cmp.Or(err, isegment.ValidSize(ceiling)); err != nil {
		return 0, usagef("%s: %v", flag, err)
	}
	return ceiling, nil
}

func createSegment(name, size string) error {
	ceiling, err := parseCeiling("--segment-size", size)
	if err != nil {
		return err
	}
	s, err := segment.OpenOrCreate(name, ceiling, segment.WithLogger(discard))
	if err != nil {
		return err
	}
	return s.Close()
}

// creation is an object that is to be made.
type creation struct {
	kind           object.Kind
	name, typeName string
	*bounds
}

// parse finds every mistake that it can before anything is made.
func (c *creation) parse(kindName, name string, hasType bool) error {
	i := slices.Index(creatableKindNames(), kindName)
	if i < 0 {
		return fmt.Errorf("the kind %.60q: it must be one of %s", kindName, strings.Join(creatableKindNames(), ", "))
	}
	c.kind, c.name = creatableKinds[i], name
	switch {
	case creatableTypes[c.typeName] == nil:
		return fmt.Errorf("--type %.60q: it must be string, bytes, json or int64", c.typeName)
	case c.kind == semaphore.Kind && hasType:
		return errors.New("a semaphore has no --type")
	case c.kind == semaphore.Kind && (c.limit.value == nil || *c.limit.value > semaphore.MaxPermits):
		return fmt.Errorf("a semaphore needs --limit, its number of permits, from 1 to %d", semaphore.MaxPermits)
	case c.kind == icache.Kind && c.maxBytes.orZero() < icache.LeastMaxBytes:
		return fmt.Errorf("a cache needs --max-bytes, of at least %s", size(icache.LeastMaxBytes))
	}
	return cmp.Or(object.ValidName(name), c.suit(c.kind))
}

func (c *creation) run(s *segment.Segment) (err error) {
	a, types := object.Of(s), []*layout.Type{creatableTypes[c.typeName]}
	if hasKeys(c.kind) {
		types = slices.Insert(types, 0, creatableTypes["string"])
	}
	switch c.kind { // each is made with its bounds, so that no process finds it without them
	case semaphore.Kind:
	case iqueue.Kind:
		_, err = iqueue.OpenRawWith(a, c.name, types, iqueue.Options{Limit: int(c.limit.orZero()), MaxBytes: c.maxBytes.orZero()})
	default:
		_, err = c.kind.Open(a, c.name, object.Options{Types: types, Limit: int(c.maxBytes.orZero())})
	}
	if err != nil {
		return err
	}
	return c.apply(a, c.kind, c.name)
}
