package main

import (
	"bufio"
	"compress/gzip"
	"container/list"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/maypok86/otter/v2"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
)

// Hit ratios: each access of a trace is a load, and after a miss a store.

var hitRatio = unit{"%", 1, higher}

// A trace gives its keys, which it reads or draws when they are first wanted.
type trace struct {
	name  string
	keys  func() []uint64
	sizes []int // of the caches, in entries
}

// A policy returns how many of the accesses hit in a cache of at most so many entries.
type policy func(keys []uint64, entries int) (hits int, err error)

// addHitsSuite adds the rows for the traces in a folder, or without one for traces of its own.
func addHitsSuite(folder string) error {
	traces := []trace{
		{"zipf", sync.OnceValue(func() []uint64 { return zipfWithScans(0) }), []int{1000, 10_000}},
		{"scans", sync.OnceValue(func() []uint64 { return zipfWithScans(30_000) }), []int{10_000}},
	}
	if folder != "" {
		var err error
		if traces, err = readTraces(folder); err != nil {
			return err
		}
	}
	var rows []row
	var all [3][]measurer
	for _, tr := range traces {
		for _, entries := range tr.sizes {
			var sides [3]measurer
			for i, p := range []policy{casementHits, lruHits, otterHits} {
				sides[i] = tr.replay(p, entries)
				all[i] = append(all[i], sides[i])
			}
			rows = append(rows, hitsRow(fmt.Sprint("hits-", tr.name, "-", entries), sides))
		}
	}
	rows = append(rows, hitsRow("hits-mean", [3]measurer{mean(all[0]), mean(all[1]), mean(all[2])}))
	addSuite(suite{name: "hits", order: 6, rows: rows})
	return nil
}

func hitsRow(name string, sides [3]measurer) row {
	return row{name: name, unit: hitRatio, ours: casement(sides[0]), rivals: []rival{beside("LRU", sides[1]), beside("otter", sides[2])}}.local().once()
}

// replay measures once, however often it is asked.
func (tr trace) replay(p policy, entries int) measurer {
	ratio := sync.OnceValues(func() (float64, error) {
		hits, err := p(tr.keys(), entries)
		return 100 * float64(hits) / float64(len(tr.keys())), err
	})
	return func(trial) (float64, error) { return ratio() }
}

func mean(all []measurer) measurer {
	return func(t trial) (sum float64, err error) {
		for _, measure := range all {
			figure, err := measure(t)
			if err != nil {
				return 0, err
			}
			sum += figure
		}
		return sum / float64(len(all)), nil
	}
}

// zipfWithScans has a scan of so many cold keys after every 50,000 accesses.
func zipfWithScans(scan int) (keys []uint64) {
	const distinct = 100_000
	cold := uint64(distinct)
	for i, key := range zipfKeys(0, million/2, distinct) {
		keys = append(keys, uint64(key))
		for n := 0; i%50_000 == 49_999 && n < scan; n++ {
			keys = append(keys, cold)
			cold++
		}
	}
	return keys
}

// readTraces reads each NAME.txt and NAME.txt.gz, and picks the sizes that hold under a third of its keys.
func readTraces(folder string) (traces []trace, err error) {
	files, err := os.ReadDir(folder)
	for _, file := range files {
		name, isTrace := strings.CutSuffix(strings.TrimSuffix(file.Name(), ".gz"), ".txt")
		if !isTrace {
			continue
		}
		keys, err := readKeys(filepath.Join(folder, file.Name()))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.Name(), err)
		}
		distinct := len(slices.Compact(slices.Sorted(slices.Values(keys))))
		sizes := slices.DeleteFunc([]int{300, 1000, 3000, 10_000, 30_000, 100_000}, func(n int) bool { return 3*n > distinct })
		if len(sizes) > 0 {
			traces = append(traces, trace{name, func() []uint64 { return keys }, sizes})
		}
	}
	if err == nil && len(traces) == 0 {
		err = fmt.Errorf("%s has no NAME.txt or NAME.txt.gz with 900 distinct keys", folder)
	}
	return traces, err
}

// readKeys reads a decimal key from each line.
func readKeys(path string) (keys []uint64, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var text io.Reader = file
	if strings.HasSuffix(path, ".gz") {
		if text, err = gzip.NewReader(file); err != nil {
			return nil, err
		}
	}
	lines := bufio.NewScanner(text)
	for lines.Scan() {
		key, err := strconv.ParseUint(strings.TrimSpace(lines.Text()), 10, 64)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", len(keys)+1, err)
		}
		keys = append(keys, key)
	}
	return keys, lines.Err()
}

// casementHits bounds the cache in bytes so that it never holds more entries than its rivals may.
func casementHits(keys []uint64, entries int) (hits int, err error) {
	value := make([]byte, 2*million/entries) // for a bound of over 1 MiB
	maxBytes := int64(8 * million)
	cold := make([]uint64, 5*entries)
	for i := range cold {
		cold[i] = uint64(i)
	}
	for most := 0; err == nil && (most > entries || most < entries-entries/200); {
		if most != 0 {
			maxBytes = max(maxBytes*int64(entries)/int64(most)-maxBytes/1000, million)
		}
		_, most, err = replayOnCasement(cold, maxBytes, value)
	}
	if err == nil {
		hits, _, err = replayOnCasement(keys, maxBytes, value)
	}
	return hits, err
}

func replayOnCasement(keys []uint64, maxBytes int64, value []byte) (hits, mostEntries int, err error) {
	s, err := segment.Anonymous(segmentCeiling)
	if err != nil {
		return 0, 0, err
	}
	defer s.Close()
	c, err := cache.Open[uint64, []byte](s, "cache", maxBytes)
	if err != nil {
		return 0, 0, err
	}
	var stats cache.Stats
	for _, key := range keys {
		_, found, err := c.Load(key)
		if !found {
			stored := c.Store(key, value, 0)
			var statsErr error
			stats, statsErr = c.Stats()
			err = errors.Join(err, stored, statsErr)
			mostEntries = max(mostEntries, int(stats.Entries))
		} else {
			hits++
		}
		if err != nil {
			return 0, 0, err
		}
	}
	return hits, mostEntries, nil
}

func lruHits(keys []uint64, entries int) (hits int, _ error) {
	byUse, byKey := list.New(), map[uint64]*list.Element{}
	for _, key := range keys {
		if e := byKey[key]; e != nil {
			byUse.MoveToFront(e)
			hits++
			continue
		}
		byKey[key] = byUse.PushFront(key)
		if byUse.Len() > entries {
			delete(byKey, byUse.Remove(byUse.Back()).(uint64))
		}
	}
	return hits, nil
}

// otterHits has otter do its upkeep at once, or it would hold more than its bound meanwhile.
func otterHits(keys []uint64, entries int) (hits int, _ error) {
	c := otter.Must(&otter.Options[uint64, struct{}]{MaximumSize: entries, Executor: func(upkeep func()) { upkeep() }})
	for _, key := range keys {
		if _, found := c.GetIfPresent(key); found {
			hits++
		} else {
			c.Set(key, struct{}{})
		}
	}
	return hits, nil
}
