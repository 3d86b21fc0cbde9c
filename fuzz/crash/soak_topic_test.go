//go:build !sim

package crash_test

import (
	"context"
	"io/fs"
	"math/rand/v2"
	"strconv"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/topic"
)

// reader is an actor's subscription, which has the actor's name.
type reader struct {
	subscription *topic.Subscription[env.Post]
	env.Follower
}

func openPosts(s *segment.Segment) *topic.Topic[env.Post] {
	return env.Must(topic.Open[env.Post](s, "posts", topic.WithRetention(16*env.KiB)))
}

func (a *actor) useTopic() {
	switch n := rand.N(100); {
	case n < 30:
		seq := a.posted.Load() + 1
		if a.happened(a.posts.Publish(env.NewPost(a.id, seq, sizeFor(seq)))) {
			a.posted.Store(seq)
		}
	case n < 99:
		a.readPosts()
	default:
		a.unsubscribe()
		a.happened(a.posts.Forget(strconv.Itoa(a.id)), fs.ErrNotExist)
	}
}

func (a *actor) readPosts() {
	r := &a.reader
	if r.subscription == nil {
		subscription, err := a.posts.Resume(strconv.Itoa(a.id), topic.Start(rand.N(3)))
		if !a.happened(err) { // its last owner has been reaped, so it is never busy
			return
		}
		r.subscription = subscription
	}
	ctx, cancel := context.WithTimeout(context.Background(), briefly)
	defer cancel()
	for range rand.N(8) {
		post, missed, err := r.subscription.Next(ctx)
		if !a.happened(err, context.DeadlineExceeded) {
			return
		}
		r.Read(post, missed)
	}
}

func (a *actor) unsubscribe() {
	if a.reader.subscription != nil {
		env.Check(a.reader.subscription.Close())
	}
	a.reader = reader{}
}
