package agent

import (
	"github.com/casement/casement/window/internal/link"
	"github.com/casement/casement/window/internal/message"
)

func (s *Server) serveContainer(link.Request, *caller, op, *message.Reader) ([]byte, error) {
	return nil, message.ErrMalformed
}
