package casement_test

import (
	"cmp"
	"path"
	"regexp"
	"strings"
	"testing"
)

// mustInline has, by folder, the functions whose inlining the fast paths' speed rests on.
var mustInline = map[string]string{
	"internal/shm": `Word.Load Word.Store Word.StoreRelease Word.CompareAndSwap Word.Swap Word.Add Word.SetBits
		Word.ClearBits Word.Raise Word.Futex Memory.Part At StoreRelease`,
	"internal/sync":   "Pool.TryAcquire Lending.Release EventCount.Notify EventCount.NotifyOne",
	"internal/object": "Of",
	"internal/structures/chunklog": `MakeHeader Header.Phase Header.Count Header.First Header.Size Header.In Header.EndIndex
		MakeCursor Cursor.Index Cursor.Position Cursor.Tag Cursor.WithTag Cursor.Untagged
		Position.Payload Position.After Record.Payload OpenChunk.Header OpenChunk.HeaderOf OpenChunk.Sequence
		Appender.MoveEnd Appender.Publish`,
	"internal/structures/leaves":  "Table.HashShort IsShort Shorten Word.Live Word.Block Word.Depth equalBytes Leaf.extent EndTryFind",
	"internal/segment/heap":       "cachedSlab.next blockLayout.stateAt",
	"internal/structures/hashmap": "likelyCell PageTable.Link cellOffset",
	"structures/hashmap":          "Map.Load",
	"internal/structures/lease":   "Of Ref.Tag Lease.MessageSize Pool.IsWanted Tally.set",
	"internal/structures/queue":   "Queue.mayHaveRetry consumer.useSpare producer.budgetEnd",
	"structures/queue":            "Queue.Push Queue.TryPush Queue.Pop Queue.TryPop Queue.Receive Queue.TryReceive Delivery.Ack",
	"sync":                        "Mutex.Lock Mutex.Unlock",
	"window":                      "Window.Flush Window.FetchAdd Window.Swap Window.CompareAndSwap Window.live",
	"window/internal/node":        "FastPath.Index FastPath.Bytes8 FastPath.Watched Region.Enabled Region.Part",
	"window/internal/rma":         "Aligned Atomic.Apply Fits Copy Fence",
}

// TestInlining asks the compiler. It judges a generic function only where that is
// instantiated, which the module's own packages do for all of these.
func TestInlining(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs the compiler")
	}
	// Costs differ by architecture. This build is the same on any, and with or without -race.
	t.Setenv("GOARCH", "amd64")
	args := []string{"build", "-trimpath=false", "-gcflags=-m=2"}
	for folder := range mustInline {
		args = append(args, "./"+folder)
	}
	output := run(t, "go", args...)
	// A generic fast path is compiled in the user's package, which has the body of an
	// internal function only if each package in between has inlined that itself.
	for _, function := range []string{"HeaderOf", "MakeHeader"} {
		if !regexp.MustCompile(`queue/typed\.go:\S+ inlining call to \S+` + function).MatchString(output) {
			t.Errorf("%s is not inlined outside internal/", function)
		}
	}
	refusals := inliningRefusals(output)
	for folder, functions := range mustInline {
		for _, function := range strings.Fields(functions) {
			refusal, judged := refusals[folder+"."+function]
			if !judged {
				t.Errorf("%s has no %s, or nothing instantiates it", folder, function)
			} else if refusal != "" {
				t.Errorf("%s.%s cannot be inlined: %s", folder, function, refusal)
			}
		}
	}
}

var (
	verdict       = regexp.MustCompile(`(?m)^(\S+\.go):\d+:\d+: (?:can inline (.*?) with cost |cannot inline (.*?): (.*))`)
	typeArguments = regexp.MustCompile(`\[.*\]|[(*)]`)
)

// inliningRefusals maps each function that the compiler has judged to why it refused, or to
// nothing. A generic function has a verdict for each shape of its type arguments, and any
// refusal counts.
func inliningRefusals(output string) map[string]string {
	refusals := map[string]string{}
	for _, m := range verdict.FindAllStringSubmatch(output, -1) {
		folder, symbol, refusal := path.Dir(m[1]), m[2]+m[3], m[4]
		if strings.Contains(symbol, "[") && !strings.Contains(symbol, "[go.shape.") {
			continue // a wrapper, which only interfaces and function values go through
		}
		name := folder + "." + strings.TrimPrefix(typeArguments.ReplaceAllString(symbol, ""), path.Base(folder)+".")
		refusals[name] = cmp.Or(refusals[name], refusal)
	}
	return refusals
}
