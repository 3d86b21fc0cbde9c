package main

import (
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/casement/casement/offptr"
)

func init() {
	// It answers when a waiter for the staged mutex has said that it is starving.
	command("await-hint", func([]string) {
		g := must(offptr.Named[guarded](seg, "guarded", nil)).Deref(seg)
		words := (*[2]atomic.Uint64)(unsafe.Pointer(&g.Mutex))
		for words[1].Load()>>32 == 0 {
			time.Sleep(briefly)
		}
	})
}
