package console

import (
	"context"
	"time"
)

// turns has answers drawn one at a time, with a rest after each, so that however
// many viewers ask, drawing takes at most a third of one core.
type turns chan struct{}

// take reports false, without calling draw, if ctx ends first.
func (t turns) take(ctx context.Context, draw func()) bool {
	select {
	case t <- struct{}{}:
	case <-ctx.Done():
		return false
	}
	began := time.Now()
	defer func() { time.AfterFunc(2*time.Since(began), func() { <-t }) }()
	draw()
	return true
}
