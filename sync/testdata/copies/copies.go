// Package copies makes the mistakes that go vet must report.
package copies

import (
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/sync"
)

func copyMutex(sync.Mutex)          {}
func copyEvent(sync.Event)          {}
func copyAtomic(offptr.Atomic[int]) {}
