package server

import (
	"errors"
	"time"

	"github.com/firn/firn/broker/internal/limit"
)

// The porch holds the connections of secured listeners until they have logged in. They have
// no place by then, so no number of them takes one from a client that has.
const (
	// porchSize bounds the memory of all that have not logged in.
	porchSize = 2048
	// porchGrace is how long each has before a newcomer may take its turn. Meanwhile
	// newcomers wait in the kernel's backlog, so that a rush of honest clients is served
	// in order, where they would otherwise cut each other's handshakes short.
	porchGrace = time.Second
)

var errPorchFull = limit.PendingLogins.Exceeded(errors.New("it had not logged in after a second, and others were waiting to"))

// receive returns once c is on the porch, or with the reason that it may not be.
func (s *Server) receive(c *connection) error {
	for {
		if ok, err := s.door.approach(c); ok || err != nil {
			return err
		}
		if !sleep(c.reading, lobbyCheck) {
			return c.reading.Err()
		}
	}
}

// approach puts c on the porch, if there is room or the eldest there has had its time.
func (d *door) approach(c *connection) (ok bool, err error) {
	d.mu.Lock()
	if err := d.addressLimit(c); err != nil && !c.unknown {
		d.mu.Unlock()
		return false, err
	}
	ok = len(d.porch) < d.porchRoom() || time.Since(d.porch[0].approached) >= porchGrace
	if ok {
		c.approached, d.porch = time.Now(), append(d.porch, c)
	}
	eldest := d.trimPorch()
	d.mu.Unlock()
	if eldest != nil {
		eldest.evict(errPorchFull)
	}
	return ok, nil
}

// porchRoom is never zero. The porch borrows the descriptors of places that are free, and
// has as many of its own as the lobby.
func (d *door) porchRoom() int {
	return min(porchSize, d.lobbySize+max(d.capacity-len(d.inside), 0))
}

// trimPorch returns the connection that an arrival has left no room for, if any.
func (d *door) trimPorch() (eldest *connection) {
	if len(d.porch) > d.porchRoom() {
		eldest = d.porch[0]
		d.remove(eldest)
	}
	return eldest
}
