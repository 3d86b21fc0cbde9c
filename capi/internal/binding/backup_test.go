package binding_test

import (
	"bytes"
	"errors"
	"testing"

	"github.com/casement/casement/capi/internal/binding"
	"github.com/casement/casement/internal/structures/topic"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

// C keeps messages that lie in place, and transactions, from one call to the next.
func TestWhatCHoldsDoesNotHoldABackupUp(t *testing.T) {
	const frame = 8 * env.KiB
	name := testseg.Name(t)
	s := testseg.Keep(t, env.Must(segment.Create(name, 8*env.MiB)))
	attached, _, err := binding.OpenSegment(name, 0, func(int) {})
	env.OK(t, err)
	q := env.Must(binding.Open(attached, binding.Queue, "q", binding.Options{Type: binding.Bytes}))
	feed := env.Must(binding.Open(attached, binding.Topic, "t", binding.Options{Type: binding.Bytes}))
	subscription := env.Must(binding.Subscribe(feed, nil, topic.Oldest))
	env.OK(t, errors.Join(binding.Push(q, make([]byte, frame), 0, 0), binding.Push(feed, make([]byte, frame), 0, 0)))
	received, read := env.Must(binding.Receive(q, 0, nil)), env.Must(binding.Receive(subscription, 0, nil))
	tx := env.Must(binding.Begin(attached))
	env.OK(t, binding.PushIn(tx, q, []byte("uncommitted"), 1))

	var backup bytes.Buffer
	for _, h := range []binding.Handle{feed, q} {
		backup.Reset()
		env.OK(t, binding.PushInPlace(h, frame, func([]byte) bool {
			err = s.Backup(env.Context(t), &backup)
			return true
		}, 0))
		env.OK(t, err)
	}
	env.OK(t, errors.Join(binding.Close(tx), binding.Close(received.Handle), binding.Close(read.Handle), binding.Close(attached)))

	r := testseg.Keep(t, env.Must(segment.Restore(testseg.Name(t), 0, &backup)))
	env.Equal(t, "messages", env.Must(env.Must(queue.Lookup[[]byte](r, "q")).Len()), 1)
	testseg.Rest(t, r)
}
