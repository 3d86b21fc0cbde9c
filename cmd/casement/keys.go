package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/typejson"
	"github.com/casement/casement/segment"
)

const keysHelp = `The object is a list, skip list, map or cache. A string, a []byte and a codec's
bytes stand as they are. Other types are JSON, as dump prints it, though a time
or an address needs no quotes. With --json, strings and bytes are JSON too.`

func hasKeys(kind object.Kind) bool { return kind != nil && slices.Contains(kind.Roles(), object.Key) }

// newKeyCommand completes a command whose arguments begin with a segment, an object and a key.
func newKeyCommand(out *output, open access, cmd *cobra.Command, run func(t table, args []string) error) *cobra.Command {
	cmd.Long += "\n\n" + keysHelp
	cmd.ValidArgsFunction = completeObject(hasKeys)
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return usagef("%w; put -- before a key or a value that begins with -", err)
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return useObject(open, "casement "+cmd.Name(), args[0], args[1], func(o opened) error {
			keyed, ok := o.Container.(object.Keyed)
			if !ok {
				return o.wrap(fmt.Errorf("%w: it has no keys", segment.ErrTypeMismatch))
			}
			t := table{opened: o, keyed: keyed, isJSON: out.json}
			t.keyType, t.valueType = keyed.Types()
			return run(t, args[2:])
		})
	}
	return cmd
}

func newGet(out *output) *cobra.Command {
	var noNewline bool
	var text []byte
	cmd := newKeyCommand(out, attachToRead, &cobra.Command{
		Use:   "get NAME OBJECT KEY",
		Short: "Print the value of a key",
		Long:  `Print the value of a key, and a newline. If there is none, the status is 3.`,
		Example: `  casement get jobs seen photo.jpg
  casement get jobs grid '{"X":1,"Y":-2}'
  casement get --no-newline web pages /logo.png > logo.png`,
		Args: arguments(cobra.ExactArgs(3)),
		PostRunE: func(*cobra.Command, []string) error { // once it has detached, since a write may stall
			if !noNewline {
				text = append(text, '\n')
			}
			_, err := os.Stdout.Write(text)
			return err
		},
	}, func(t table, args []string) (err error) {
		text, err = t.get(args[0])
		return err
	})
	cmd.Flags().BoolVar(&noNewline, "no-newline", false, "print nothing after the value")
	return cmd
}

func newSet(out *output) *cobra.Command {
	var ttl time.Duration
	cmd := newKeyCommand(out, attach, &cobra.Command{
		Use:   "set NAME OBJECT KEY [VALUE]",
		Short: "Give a key a value",
		Long: `Give a key a value, in one atomic step. Without VALUE, that is all of the
standard input, any last newline included. A field that is left out is zero.`,
		Example: `  casement set app settings mode fast
  casement set jobs seen photo.jpg '{"Size":1024}'
  casement set --ttl 10m web pages /logo.png < logo.png`,
		Args: arguments(cobra.RangeArgs(3, 4)),
		PreRunE: func(*cobra.Command, []string) error {
			if ttl < 0 {
				return usagef("--ttl %v: it must not be negative", ttl)
			}
			return nil
		},
	}, func(t table, args []string) error {
		key, err := t.parseKey(args[0])
		if err != nil {
			return err
		}
		value, err := t.readValue(args[1:])
		if err != nil {
			return t.wrap(fmt.Errorf("the value: %w", err))
		}
		return t.keyed.Store(key, value, ttl)
	})
	cmd.Flags().DurationVar(&ttl, "ttl", 0, "in a cache, let the entry expire after this `time`, such as 90s or 24h")
	return cmd
}

func newDel(out *output) *cobra.Command {
	var force bool
	cmd := newKeyCommand(out, attach, &cobra.Command{
		Use:   "del NAME OBJECT KEY...",
		Short: "Delete keys",
		Long: `Delete keys. If one is missing, the others are deleted and the status is 3. If
one is not of the object's type, none is deleted.`,
		Example: `  casement del jobs seen photo.jpg
  casement del --force jobs scores -- -1 7`,
		Args: arguments(cobra.MinimumNArgs(3)),
	}, func(t table, args []string) error { return t.del(args, force) })
	cmd.Flags().BoolVarP(&force, "force", "f", false, "ignore a key that is missing")
	return cmd
}

// table is an object with keys, which takes and gives them as text.
type table struct {
	opened
	keyed              object.Keyed
	keyType, valueType *layout.Type
	isJSON             bool // strings and bytes are JSON too
}

func (t table) standsAsItIs(typ *layout.Type) bool { return typ.IsBytes() && !t.isJSON }

// asJSON supplies the quotes that a time or an address may go without.
func asJSON(typ *layout.Type, text []byte) []byte {
	bare := bytes.TrimSpace(text)
	if typ.IsBytes() || !typejson.IsShownAsText(typ) || bytes.IndexAny(bare, `"{`) == 0 {
		return text
	}
	return typejson.AppendString(nil, bare)
}

func (t table) parseKey(text string) ([]byte, error) {
	if t.standsAsItIs(t.keyType) {
		return []byte(text), nil
	}
	key, err := typejson.ParseKey(t.keyType, asJSON(t.keyType, []byte(text)))
	if err != nil {
		return nil, t.wrap(fmt.Errorf("the key %.60q: %w", text, explain(t.keyType, err)))
	}
	return key, nil
}

// explain adds to a parser's error what it was expecting.
func explain(typ *layout.Type, err error) error {
	if typ.IsBytes() && !typ.IsJSON() {
		return fmt.Errorf("%w; without --json it is taken as it is", err)
	}
	return fmt.Errorf("%w; the type is %v", err, typ)
}

// readValue takes the argument, if there is one, or else the input.
func (t table) readValue(args []string) (text []byte, err error) {
	if len(args) > 0 {
		text = []byte(args[0])
	} else {
		text, err = t.readInput()
	}
	if err != nil || t.standsAsItIs(t.valueType) && !t.valueType.IsJSON() {
		return text, err
	}
	text, err = withoutMark(text)
	if err != nil {
		return nil, err
	}
	if t.standsAsItIs(t.valueType) {
		return text, requireJSON(text)
	}
	value, err := typejson.Parse(t.valueType, asJSON(t.valueType, text), largest(t.attachment))
	if err != nil {
		return nil, explain(t.valueType, err)
	}
	return value, nil
}

func (t table) readInput() ([]byte, error) {
	limit := limitOf(t.attachment, t.valueType, !t.standsAsItIs(t.valueType))
	text, err := io.ReadAll(io.LimitReader(os.Stdin, limit.bytes()+1))
	if err != nil {
		return nil, err
	}
	return text, limit.require(len(text))
}

func (t table) missing(key string) error {
	return t.wrap(statusError{fmt.Errorf("no key %.300q", key), statusMissing})
}

func (t table) get(text string) ([]byte, error) {
	key, err := t.parseKey(text)
	if err != nil {
		return nil, err
	}
	var value []byte
	found, err := t.keyed.Load(key, func(stored []byte) { value = bytes.Clone(stored) })
	switch {
	case err != nil:
		return nil, err
	case !found:
		return nil, t.missing(text)
	case !t.standsAsItIs(t.valueType):
		value, err = appendJSON(nil, t.valueType, value)
		return value, t.wrap(err)
	case isTerminal(os.Stdout):
		return []byte(shown(string(value))), nil
	}
	return value, nil
}

func (t table) del(texts []string, force bool) (err error) {
	keys := make([][]byte, len(texts))
	for i, text := range texts {
		keys[i], err = t.parseKey(text)
		if err != nil {
			return err
		}
	}
	var failed failures
	for i, key := range keys {
		found, err := t.keyed.Delete(key)
		if err != nil {
			return err
		}
		if !found && !force {
			failed = append(failed, t.missing(texts[i]))
		}
	}
	return failed.orNil()
}
