package broker

import (
	"context"
	"reflect"
	"sync"
)

// limitConnections puts the limits on connections in force, and keeps them so as
// the live settings change.
func (s *startup) limitConnections() {
	ctx, cancel := context.WithCancel(context.Background())
	changed := s.cluster.Changed()
	settings := s.settings.At(s.cluster.Image())
	s.server.Limit(ctx, settings.Connections)

	var following sync.WaitGroup
	following.Go(func() {
		for {
			select {
			case <-changed:
			case <-ctx.Done():
				return
			}
			changed = s.cluster.Changed()
			next := settings.At(s.cluster.Image())
			if next != settings && !reflect.DeepEqual(next.Connections, settings.Connections) {
				s.server.Limit(ctx, next.Connections)
			}
			settings = next
		}
	})
	s.onClose(func() {
		cancel()
		following.Wait()
	})
}
