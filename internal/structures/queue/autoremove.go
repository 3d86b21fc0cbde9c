package queue

// A queue can end with the handle that creates it. Package object sees to that, in ephemeral.go.

import (
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
)

func (kind) Creator(e object.Entry) *shm.Word[peer.ID] {
	return &object.BodyOf[root](e).Deref(e.Env().Mem).creator
}

func (kind) WindUp(e object.Entry, reader *offptr.Guard) {
	v := viewOf(e)
	appender := v.NewAppender(reader, nil)
	v.closeSend(&appender)
}
