package segment

import (
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/object/inspect"
)

// Stats describes a segment. It marshals to JSON, so expvar can publish it. On a
// busy segment the figures are not all from one instant.
type Stats struct {
	Size      int64         `json:"size"`      // the ceiling, in bytes
	Committed int64         `json:"committed"` // bytes of memory or disk taken
	Used      int64         `json:"used"`      // bytes in allocated blocks
	Loose     int64         `json:"loose"`     // the part of Used that is from offptr.New and MakeSlice
	Objects   []ObjectStats `json:"objects"`   // by name
	Peers     []PeerStats   `json:"peers"`     // the attachments that are alive, the caller's included
	// Subscribers are the named subscriptions of topics, by topic and name.
	Subscribers []SubscriberStats `json:"subscribers,omitempty"`
}

// ObjectStats describes a named object.
type ObjectStats struct {
	Name    string `json:"name"`
	Kind    string `json:"kind"`          // queue, topic, list, skiplist, map, cache, semaphore, value or domain; later releases may add more
	Key     string `json:"key,omitempty"` // the key's layout, if it has keys, for people to read
	Type    string `json:"type"`          // the layout of a message, value or node
	Len     int    `json:"len"`           // messages, keys, nodes, or permits that are held
	Unacked int    `json:"unacked"`       // the part of Len that receivers hold
	Limit   int    `json:"limit"`         // a queue's limit, a cache's maxBytes, a semaphore's permits, or zero
	Bytes   int64  `json:"bytes"`         // in the object's blocks
	// Added is the number of messages ever pushed or published, for rates. A queue also counts
	// the pushes that were cut short or had to start again.
	Added      int64 `json:"added"`
	SendClosed bool  `json:"send_closed"` // CloseSend has ended the queue or topic
	Delayed    int   `json:"delayed"`     // the part of Len that is not yet due
	MaxBytes   int64 `json:"max_bytes"`   // a queue's or a cache's bound, a topic's retention, or zero
}

// SubscriberStats describes a named subscription to a topic.
type SubscriberStats struct {
	Topic  string `json:"topic"`
	Name   string `json:"name"`
	Lag    int64  `json:"lag"`    // the messages that it has yet to finish, including dropped messages
	Active bool   `json:"active"` // a live process has a subscription under the name
}

// PeerStats describes an attachment.
type PeerStats struct {
	PID     int      `json:"pid"`     // in its own PID namespace
	Program string   `json:"program"` // the first 24 bytes of its name
	Self    bool     `json:"self"`    // it is the caller
	Open    []string `json:"open"`    // the objects that it has open
	Unacked int      `json:"unacked"` // the deliveries that it holds
	Bytes   int64    `json:"bytes"`   // in the pages that it is allocating from
}

// Stats describes the segment and all that is in it, open here or not. It takes
// time in proportion to what is stored, and holds up nobody.
func (s *Segment) Stats() (Stats, error) { return s.stats(inspect.FullStats) }

// QuickStats is Stats without walking the contents, for monitoring. Lengths may be a little
// off, Used counts whole pages, and an object's Bytes leave out what it has deleted and not
// yet freed. A figure that has no counter is -1: Loose, the Len of a list or a domain, a
// queue's Unacked once thousands of deliveries have been out at a time, and its Delayed
// while hundreds of messages are due and hundreds are not.
func (s *Segment) QuickStats() (Stats, error) { return s.stats(inspect.QuickStats) }

func (s *Segment) stats(gather func(*object.Attachment) (*inspect.Stats, error)) (Stats, error) {
	found, err := gather(object.Of(s))
	if err != nil {
		return Stats{}, s.mapped().Wrap(err)
	}
	stats := Stats{
		Size: found.Size, Committed: found.Committed, Used: found.Used, Loose: found.Loose,
		Objects: []ObjectStats{}, Peers: []PeerStats{},
	}
	for _, o := range found.Objects {
		stats.Objects = append(stats.Objects, ObjectStats{
			Name: o.Name, Kind: o.Kind, Key: o.Key, Type: o.Type,
			Len: o.Len, Unacked: o.Unacked, Limit: o.Limit, Bytes: o.Bytes,
			Added: o.Added, SendClosed: o.SendClosed, Delayed: o.Delayed, MaxBytes: o.MaxBytes,
		})
	}
	for _, sub := range found.Subscribers {
		stats.Subscribers = append(stats.Subscribers, SubscriberStats(sub))
	}
	for _, p := range found.Peers {
		stats.Peers = append(stats.Peers, PeerStats(*p))
	}
	return stats, nil
}

// Check verifies that the heap and the objects account for every block once. Otherwise it
// fails with ErrCorrupt, and says what is wrong and where. It covers every container, and
// the domains that are open here. It begins with a Recover, and holds up no other call. If
// the segment changes too much meanwhile, it fails with ErrBusy.
func (s *Segment) Check() error { return s.mapped().Wrap(object.Of(s).Check()) }
