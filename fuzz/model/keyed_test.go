//go:build !sim

package model_test

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
)

var (
	intKeys   = rapid.OneOf(rapid.Int64Range(-40, 40), rapid.Int64())
	floatKeys = rapid.OneOf(rapid.Float64(), rapid.SampledFrom([]float64{0, math.Copysign(0, -1), 1, -1, math.Inf(1), math.Inf(-1)}))
	// These often share their first eight bytes, or differ only in trailing NULs.
	stringKeys = rapid.StringMatching(`(prefix__)?[\x00aÿ]{0,3}`)
)

type compoundKey struct {
	Small int8
	Name  string
	Large int64
}

func TestListMatchesModel(t *testing.T) {
	t.Run("int64", func(t *testing.T) { checkList(t, intKeys) })
	t.Run("float64", func(t *testing.T) { checkList(t, floatKeys) })
	t.Run("string", func(t *testing.T) { checkList(t, stringKeys) })
}

func TestMapMatchesModel(t *testing.T) {
	t.Run("int64", func(t *testing.T) { checkMap(t, intKeys, number) })
	t.Run("float64", func(t *testing.T) { checkMap(t, floatKeys, number) })
	t.Run("struct", func(t *testing.T) {
		checkMap(t, rapid.Custom(func(t *rapid.T) compoundKey {
			return compoundKey{rapid.Int8Range(0, 1).Draw(t, "small"), stringKeys.Draw(t, "name"), -1}
		}), func(i int) compoundKey { return compoundKey{Name: strconv.Itoa(i)} })
	})
}

func TestInPlaceMatchesModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		segments, model := newMappings(t, 16*env.MiB), map[string][]byte{}
		var handles [2]*hashmap.Map[string, []byte]
		for i, s := range segments {
			handles[i] = env.Must(hashmap.Open[string, []byte](s, "t"))
		}
		// store may be called from inside the other calls' callbacks.
		store := func(t *rapid.T) {
			k, v := stringKeys.Draw(t, "key"), env.Pattern(rapid.Uint64().Draw(t, "seed"), sizes.Draw(t, "size"))
			model[k] = v
			env.OK(t, handles[side(t)].Store(k, v))
		}
		t.Repeat(map[string]func(*rapid.T){
			"store in place": func(t *rapid.T) {
				k, v := stringKeys.Draw(t, "key"), env.Pattern(rapid.Uint64().Draw(t, "seed"), sizes.Draw(t, "size"))
				result := rapid.SampledFrom([]error{nil, nil, errors.ErrUnsupported}).Draw(t, "result")
				env.Equal(t, "error", hashmap.StoreInPlace(handles[side(t)], k, len(v), func(b []byte) error {
					copy(b, v)
					store(t)
					return result
				}), result)
				if result == nil {
					model[k] = v
				}
			},
			"load in place": func(t *rapid.T) {
				k := stringKeys.Draw(t, "key")
				want, had := model[k]
				env.Equal(t, "found", env.Must(hashmap.LoadInPlace(handles[side(t)], k, func(b []byte) error {
					store(t)
					env.Same(t, "value", b, want)
					return nil
				})), had)
			},
		})
		env.Equal(t, "length in Stats", testseg.Rest(t, segments[:]...).Objects[0].Len, len(model))
	})
}

func checkList[K cmp.Ordered](t *testing.T, keys *rapid.Generator[K]) {
	rapid.Check(t, func(t *rapid.T) {
		m := keyedMachine[K, list.Op]{keys: keys, remove: list.Remove}
		m.open = func(s *segment.Segment) env.Keyed[K, env.Record, list.Op] {
			return env.Must(list.Open[K, env.Record](s, "t"))
		}
		m.run(t, map[string]func(*rapid.T){"range from": func(t *rapid.T) {
			from, most := keys.Draw(t, "from"), rapid.IntRange(1, 100).Draw(t, "most")
			want := slices.DeleteFunc(slices.Sorted(maps.Keys(m.model)), func(k K) bool { return k < from })
			var got []K
			env.OK(t, m.handles[side(t)].(*list.List[K, env.Record]).RangeFrom(from, func(k K, _ env.Record) bool {
				got = append(got, k)
				return len(got) < most
			}))
			env.Same(t, "keys", got, want[:min(most, len(want))])
		}})
	})
}

func number[K int64 | float64](i int) K { return K(i) }

func checkMap[K comparable](t *testing.T, keys *rapid.Generator[K], crowdKey func(int) K) {
	rapid.Check(t, func(t *rapid.T) {
		m := keyedMachine[K, hashmap.Op]{keys: keys, crowdKey: crowdKey, remove: hashmap.Remove}
		m.open = func(s *segment.Segment) env.Keyed[K, env.Record, hashmap.Op] {
			return env.Must(hashmap.Open[K, env.Record](s, "t"))
		}
		m.run(t, map[string]func(*rapid.T){})
	})
}

// keyedMachine drives a list or a hash map beside a Go map.
type keyedMachine[K comparable, Op ~int] struct {
	*mappings
	handles  [2]env.Keyed[K, env.Record, Op]
	model    map[K]env.Record
	made     uint64
	keys     *rapid.Generator[K]
	crowdKey func(int) K // gives each number another key
	open     func(*segment.Segment) env.Keyed[K, env.Record, Op]
	remove   func(*segment.Segment, string) error
}

func (m *keyedMachine[K, Op]) run(t *rapid.T, actions map[string]func(*rapid.T)) {
	m.mappings, m.model = newMappings(t, 16*env.MiB), map[K]env.Record{}
	m.handles[0], m.handles[1] = m.open(m.mappings[0]), m.open(m.mappings[1])
	maps.Copy(actions, map[string]func(*rapid.T){
		"one key": m.oneKey, "another key": m.oneKey, "update": m.update, "range": m.rangeAndChange,
		"store many": func(t *rapid.T) {
			keyed := m.handles[side(t)]
			for _, k := range rapid.SliceOfN(m.keys, 1, 30).Draw(t, "keys") {
				m.model[k] = m.value(0)
				env.OK(t, keyed.Store(k, m.model[k]))
			}
		},
		"delete": func(t *rapid.T) {
			k := m.keys.Draw(t, "key")
			delete(m.model, k)
			env.OK(t, m.handles[side(t)].Delete(k))
		},
		"crowd": m.crowd,
		"seldom clear": func(t *rapid.T) {
			if rapid.IntRange(0, 3).Draw(t, "die") == 3 {
				clear(m.model)
				env.OK(t, m.handles[side(t)].Clear())
			}
		},
		"reattach": func(t *rapid.T) {
			i := side(t)
			m.reattach(t, i)
			m.handles[i] = m.open(m.mappings[i])
		},
		"": func(t *rapid.T) { env.Equal(t, "Len", env.Must(m.handles[len(m.model)%2].Len()), len(m.model)) },
	})
	t.Repeat(actions)
	env.Equal(t, "length in Stats", testseg.Rest(t, m.mappings[:]...).Objects[0].Len, len(m.model))
	env.OK(t, errors.Join(m.handles[0].Close(), m.handles[1].Close(), m.remove(m.mappings[0], "t")))
	env.Equal(t, "bytes in use", testseg.Rest(t, m.mappings[:]...).Used, 0)
}

func (m *keyedMachine[K, Op]) value(size int) env.Record {
	m.made++
	return env.NewRecord(m.made, size)
}

// crowd stores enough keys to split leaves and nodes, or deletes enough to merge them.
func (m *keyedMachine[K, Op]) crowd(t *rapid.T) {
	if m.crowdKey == nil {
		t.Skip("it has no leaves")
	}
	keyed, n := m.handles[side(t)], rapid.SampledFrom([]int{30, 30, 100, 100, 100, 800}).Draw(t, "keys")
	kept := rapid.SampledFrom([]int{1, 1, 3, 30, math.MaxInt}).Draw(t, "one is kept in")
	for _, i := range rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)).Perm(n) {
		if k := m.crowdKey(i - n/2); (i+1)%kept == 0 {
			m.model[k] = m.value(i % 16 * i % 150)
			env.OK(t, keyed.Store(k, m.model[k]))
		} else {
			delete(m.model, k)
			env.OK(t, keyed.Delete(k))
		}
	}
}

func (m *keyedMachine[K, Op]) oneKey(t *rapid.T) {
	keyed, k := m.handles[side(t)], m.keys.Draw(t, "key")
	want, had := m.model[k]
	var got env.Record
	var found bool
	var err error
	switch rapid.SampledFrom([]string{"Load", "LoadOrStore", "LoadAndDelete"}).Draw(t, "call") {
	case "Load":
		got, found, err = keyed.Load(k)
	case "LoadOrStore":
		v := m.value(sizes.Draw(t, "size"))
		got, found, err = keyed.LoadOrStore(k, v)
		if !had {
			m.model[k], want = v, v
		}
	case "LoadAndDelete":
		got, found, err = keyed.LoadAndDelete(k)
		delete(m.model, k)
	}
	env.OK(t, err)
	env.Equal(t, "found", found, had)
	env.Same(t, "value", got, want)
}

// update may change the key from inside f, through the other mapping, which must make f run again.
func (m *keyedMachine[K, Op]) update(t *rapid.T) {
	i, k, v := side(t), m.keys.Draw(t, "key"), m.value(sizes.Draw(t, "size"))
	op, meddle := Op(rapid.IntRange(env.OpKeep, env.OpDelete).Draw(t, "op")), rapid.Bool().Draw(t, "meddle")
	var saw env.Record
	got := env.Must(m.handles[i].Update(k, func(old env.Record, loaded bool) (env.Record, Op) {
		want, had := m.model[k]
		env.Equal(t, "loaded", loaded, had)
		env.Same(t, "old value", old, want)
		saw = old
		if meddle && (op == env.OpSet || op == env.OpDelete && had) {
			meddle, m.model[k] = false, m.value(1)
			env.OK(t, m.handles[1-i].Store(k, m.model[k]))
		}
		return v, op
	}))
	env.Same(t, "the last value that f saw", saw, m.model[k])
	switch op {
	case env.OpSet:
		m.model[k] = v
	case env.OpDelete:
		delete(m.model, k)
	}
	env.Same(t, "result", got, m.model[k])
}

// rangeAndChange changes keys while it ranges: each that stays must be seen once.
func (m *keyedMachine[K, Op]) rangeAndChange(t *rapid.T) {
	reader, writer := m.handles[side(t)], m.handles[side(t)]
	changes := rapid.SliceOfN(m.keys, 0, 8).Draw(t, "changes")
	due, seen := maps.Clone(m.model), map[K]bool{}
	var last K
	env.OK(t, reader.Range(func(k K, v env.Record) bool {
		env.Equal(t, "seen before", seen[k], false)
		env.Equal(t, "value", v.ID, m.model[k].ID)
		seen[k] = true
		delete(due, k)
		if len(changes) > 0 {
			target := [...]K{k, last, changes[0]}[rapid.IntRange(0, 2).Draw(t, "target")]
			changes = changes[1:]
			if rapid.Bool().Draw(t, "store") {
				m.model[target] = m.value(0)
				env.OK(t, writer.Store(target, m.model[target]))
			} else {
				_, _, err := writer.LoadAndDelete(target)
				env.OK(t, err)
				delete(m.model, target)
				delete(due, target)
			}
		}
		last = k
		return true
	}))
	env.Equal(t, "keys missed", len(due), 0)
}
