package web

import (
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
)

// A crowd keeps HTTP to its share of the file descriptors. The connection that was used
// longest ago makes way, since to refuse the newest would let idle ones fail a probe.
type crowd struct {
	most int

	mu    sync.Mutex
	conns []net.Conn // by last change of state
}

func (c *crowd) note(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	at := slices.Index(c.conns, conn)
	if at >= 0 {
		c.conns = slices.Delete(c.conns, at, at+1)
	}
	if state == http.StateNew || at >= 0 && state != http.StateClosed {
		c.conns = append(c.conns, conn)
	}
	if len(c.conns) > c.most {
		// A farewell in TLS could wait for a client that does not read.
		if secured, ok := c.conns[0].(*tls.Conn); ok {
			secured.NetConn().Close()
		} else {
			c.conns[0].Close()
		}
		c.conns = slices.Delete(c.conns, 0, 1)
	}
}
