// Package structures lists the kinds of object that this release knows. Each kind is a package
// below this one.
package structures

import (
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/structures/cache"
	"github.com/casement/casement/internal/structures/domain"
	"github.com/casement/casement/internal/structures/hashmap"
	"github.com/casement/casement/internal/structures/list"
	"github.com/casement/casement/internal/structures/queue"
	"github.com/casement/casement/internal/structures/semaphore"
	"github.com/casement/casement/internal/structures/skiplist"
	"github.com/casement/casement/internal/structures/topic"
	"github.com/casement/casement/internal/structures/value"
)

// Kinds is the only list of the kinds.
var Kinds = object.Kinds{
	value.Kind,
	domain.Kind,
	queue.Kind,
	list.Kind,
	hashmap.Kind,
	skiplist.Kind,
	cache.Kind,
	topic.Kind,
	semaphore.Kind,
}
