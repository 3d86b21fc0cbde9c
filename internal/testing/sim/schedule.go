//go:build sim

package sim

import (
	"fmt"
	"slices"
	"strings"
)

// Action is what happens to the peer that is about to take a step.
type Action uint8

// The actions.
const (
	Preempt Action = 1 + iota // another peer runs
	Stop                      // it waits until the others have finished
	Kill
	Delay // another peer runs, and misses its latest release stores
)

// isSwitch reports whether the action only lets another peer run.
func (a Action) isSwitch() bool { return a == Preempt || a == Delay }

var actions = []string{Preempt: "preempt", Stop: "stop", Kill: "kill", Delay: "delay"}

// Event is an Action before one step of the race, counting all peers' from zero.
type Event struct {
	At     int
	Action Action
	To     int // for Preempt and Delay: this peer runs, or the next after it that can
	Stores int // for Delay only: how many of the newest stores in the buffer are missed
}

func (e Event) String() string {
	switch e.Action {
	case Preempt:
		return fmt.Sprintf("%d:preempt:%d", e.At, e.To)
	case Delay:
		return fmt.Sprintf("%d:delay:%d:%d", e.At, e.To, e.Stores)
	default:
		return fmt.Sprintf("%d:%s", e.At, actions[e.Action])
	}
}

// Schedule lists events in order. It is a flag.Value, written like 7:preempt:1,30:kill.
type Schedule []Event

func (s Schedule) hasDelay() bool {
	return slices.ContainsFunc(s, func(e Event) bool { return e.Action == Delay })
}

const undisturbed = "none"

func (s Schedule) String() string {
	if len(s) == 0 {
		return undisturbed
	}
	events := make([]string, len(s))
	for i, e := range s {
		events[i] = e.String()
	}
	return strings.Join(events, ",")
}

// Set is the inverse of String. It leaves s not nil.
func (s *Schedule) Set(text string) error {
	*s = Schedule{}
	if text == undisturbed {
		return nil
	}
	for field := range strings.SplitSeq(text, ",") {
		var e Event
		var action string
		_, _ = fmt.Sscan(strings.ReplaceAll(field, ":", " "), &e.At, &action, &e.To, &e.Stores)
		e.Action = Action(max(slices.Index(actions, action), 0))
		if e.Action == 0 || e.To < 0 || e.Stores < 0 || e.String() != field {
			return fmt.Errorf("%q is none of STEP:kill, STEP:stop, STEP:preempt:PEER and STEP:delay:PEER:STORES", field)
		}
		*s = append(*s, e)
	}
	return nil
}
