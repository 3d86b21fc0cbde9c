package window

// What the Open functions of the containers have in common.

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	isegment "github.com/casement/casement/internal/segment"
	"github.com/casement/casement/window/internal/agent"
)

// locate reports whether a rank is on this node.
func (g *Group) locate(call string, rank int) (onNode bool, err error) {
	if err := g.checkRank(rank); err != nil {
		return false, wrap(call, err)
	}
	return g.job.OnNode(g.jobRank(rank)), nil
}

func (g *Group) open(ctx context.Context, rank int, kind object.Kind, name string, limit int, types ...*layout.Type) (*agent.Handle, error) {
	return g.job.Client.Open(ctx, g.job.Life, g.places[rank].Leader, kind, name, limit, types...)
}

func unsupportedOption(call, option string) error {
	return wrap(call, fmt.Errorf("%w: the option %s", errors.ErrUnsupported, option))
}

// remoteEncoder returns the encoder for a container on another node.
func remoteEncoder[T any]() (*layout.Encoder[T], error) {
	return layout.NewEncoder[T](nil, min(isegment.MaxSize, math.MaxInt))
}

// orNil keeps an interface nil when there is an error.
func orNil[I any](v I, err error) (I, error) {
	if err != nil {
		var none I
		return none, err
	}
	return v, nil
}
