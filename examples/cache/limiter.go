package main

import (
	"errors"
	"log"
	"time"

	"github.com/casement/casement/structures/hashmap"
)

// limiter counts each client's requests. The counts are in a map, since a cache could evict a count, and so let its
// client start again. If the segment has no room for a count, the request is refused.
type limiter struct {
	clients *hashmap.Map[string, minute]
}

// minute begins with a client's first request.
type minute struct {
	Ends     time.Time
	Requests int
}

// count counts a request, and returns how many the client has made in its minute.
func (l limiter) count(client string, now time.Time) (int, error) {
	m, err := l.clients.Update(client, func(m minute, _ bool) (minute, hashmap.Op) {
		if !now.Before(m.Ends) {
			m = minute{Ends: now.Add(time.Minute)}
		}
		m.Requests++
		return m, hashmap.Set
	})
	return m.Requests, err
}

func (l limiter) forgetEachMinute() {
	for ; ; time.Sleep(time.Minute) {
		if err := l.forget(time.Now()); err != nil {
			log.Print(err)
		}
	}
}

// forget deletes the clients whose minutes have ended.
func (l limiter) forget(now time.Time) (err error) {
	deleteIfEnded := func(m minute, _ bool) (minute, hashmap.Op) {
		if now.Before(m.Ends) {
			return m, hashmap.Keep
		}
		return m, hashmap.Delete
	}
	rangeErr := l.clients.Range(func(client string, _ minute) bool {
		_, err = l.clients.Update(client, deleteIfEnded)
		return err == nil
	})
	return errors.Join(rangeErr, err)
}
