//go:build !sim

package node

import (
	"context"
	"fmt"
	"io/fs"
	"testing"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
)

const testJob = 42

func keep(t *testing.T, a *Arena) *Arena {
	t.Cleanup(func() {
		if a.file != nil {
			env.OK(t, a.Close())
		}
	})
	return a
}

// format returns a launcher's view of a new arena.
func format(t *testing.T, members int) *Arena {
	return keep(t, env.Must(Format(env.Must(sys.CreateAnonymous()), members, testJob)))
}

// reopen returns another description of the file, with its own locks, as another process would have.
func reopen(a *Arena) *sys.File {
	shared := env.Must(a.file.Share("test"))
	defer shared.Close()
	return env.Must(sys.OpenInherited(int(shared.Fd())))
}

func attachTo(t *testing.T, launcher *Arena) *Arena {
	return keep(t, env.Must(Attach(reopen(launcher), testJob)))
}

// join returns each member's view of a new arena.
func join(t *testing.T, members int) []*Arena {
	launcher, all := format(t, members), make([]*Arena, members)
	for i := range all {
		all[i] = attachTo(t, launcher)
		env.OK(t, all[i].Join(i))
	}
	return all
}

// kill drops a member's lock on the file and nothing else, as its death does.
func kill(a *Arena) { env.Check(a.file.SetLock(uint64(2*a.self+1), false)) }

// expired is a context with which a call that would wait fails.
func expired() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func TestAttachChecksTheHeader(t *testing.T) {
	launcher := format(t, 1)
	env.Is(t, env.Err(Attach(reopen(launcher), testJob+1)), fs.ErrInvalid)
	h := shm.At[header](launcher.mapping.Memory, 0)
	h.members = 2 // more than the file has room for
	env.Is(t, env.Err(Attach(reopen(launcher), testJob)), segment.ErrCorrupt)
	h.version++
	env.Is(t, env.Err(Attach(reopen(launcher), testJob)), segment.ErrVersion)
}

func TestMemberJoinsOnce(t *testing.T) {
	first := join(t, 1)[0]
	second := attachTo(t, first)
	env.Is(t, second.Join(1), fs.ErrInvalid)
	env.Is(t, second.Join(0), segment.ErrBusy)
	kill(first)
	env.Is(t, second.Join(0), segment.ErrBusy)
}

func TestMemberFileCountsOnlyUntilJoin(t *testing.T) {
	launcher := format(t, 2)
	unjoined, shell := env.Must(launcher.MemberFile(0)), env.Must(launcher.MemberFile(1))
	defer shell.Close()
	env.Equal(t, "gone while its file is open", launcher.Gone(0), false)
	env.OK(t, unjoined.Close())
	env.Equal(t, "gone once its file is closed", launcher.Gone(0), true)

	member := attachTo(t, launcher)
	env.OK(t, member.Join(1))
	launcher.Exited(1) // the wrapper that started it has ended
	env.Equal(t, "gone after joining", launcher.Gone(1), false)
	kill(member)
	env.Equal(t, "gone, though its shell lives", launcher.Gone(1), true)
}

func TestRoundWaitsForEveryMember(t *testing.T) {
	all := join(t, 2)
	all[0].Contribute(Tag{Kind: 1}, 0, nil)
	env.Is(t, env.Err(all[0].Await(expired())), context.Canceled)
	all[1].Contribute(Tag{Kind: 1}, 0, nil)
	env.Equal(t, "the absent member", env.Must(all[0].Await(env.Context(t))), -1)
}

func TestMemberThatIsAheadOverwritesNothing(t *testing.T) {
	all := join(t, 2)
	fast, slow := all[0], all[1]
	fast.Contribute(Tag{1, 2, 3}, 1, []byte{1})
	for round := range uint64(4) {
		slow.Contribute(Tag{}, 0, nil)
		env.Must(fast.Await(env.Context(t)))
		fast.Contribute(Tag{round + 2, 2, 3}, int(round+2), []byte{byte(round + 2)})
		env.Must(slow.Await(env.Context(t)))
		tag, total, data := slow.Tag(0), slow.Total(0), slow.Buffer(0)
		env.Equal(t, "the contribution", fmt.Sprint(tag, total, data[0]), fmt.Sprint(Tag{round + 1, 2, 3}, round+1, round+1))
	}
}

func TestDepartureFailsOnlyLaterRounds(t *testing.T) {
	for name, depart := range map[string]func(*Arena){"killed": kill, "left": (*Arena).Leave} {
		t.Run(name, func(t *testing.T) {
			all := join(t, 2)
			all[1].Contribute(Tag{}, 0, nil)
			depart(all[1])
			for _, want := range []int{-1, 1} {
				all[0].Contribute(Tag{}, 0, nil)
				env.Equal(t, "the absent member", env.Must(all[0].Await(env.Context(t))), want)
			}
		})
	}
}
