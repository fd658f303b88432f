package server

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"time"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/limit"
	"github.com/firn/firn/broker/internal/peer"
)

// lookupTimeout bounds the search for the addresses of one host.
const lookupTimeout = 5 * time.Second

// Limit puts limits on the number of connections in force. It may wait for DNS.
func (s *Server) Limit(ctx context.Context, limits config.Connections) {
	q := quota{total: limits.Max, perIP: limits.PerIP, overrides: map[netip.Addr]int{}}
	for host, count := range limits.Overrides {
		ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
		ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		cancel()
		if err != nil {
			s.logger.Warn("a host in max.connections.per.ip.overrides gets the usual limit; write its address instead", "host", host, "error", err)
		}
		for _, ip := range ips {
			// Of two entries for one address, the larger holds.
			q.overrides[plainIP(ip)] = max(count, q.overrides[plainIP(ip)])
		}
	}
	s.door.setQuota(q)
}

func plainIP(ip netip.Addr) netip.Addr { return ip.Unmap().WithZone("") }

// welcome serves a new connection, has it wait for a place, or closes it.
func (s *Server) welcome(c *connection) {
	s.counters.accepted.Add(1)
	admit := s.admit
	if c.guard != nil {
		admit = s.receive
	}
	if err := admit(c); err != nil {
		c.end(err)
		return
	}
	s.goroutines.Go(c.begin)
}

// admit gives c a place or has it wait in the lobby, unless that is hopeless.
func (s *Server) admit(c *connection) error {
	if c.refusal = s.door.enter(c); c.refusal == nil || c.hopeless() {
		return c.refusal
	}
	if eldest := s.door.queue(c); eldest != nil {
		eldest.evict(c.refusal)
	}
	return nil
}

// hopeless reports that c's refusal is not worth a wait. As in Kafka, a client waits for
// the broker's limit and not for that of its address.
func (c *connection) hopeless() bool {
	by, _ := limit.Of(c.refusal)
	return by == limit.ConnectionsPerIP && !c.unknown
}

// privileged connections get in whatever max.connections says.
func (c *connection) privileged() bool { return c.broker || c.protected }

// A standing is how much a connection would lose by being closed.
type standing int

const (
	silent standing = iota // it has never sent a request
	idle
	busy // it has a request in hand, or answers queued
)

func (c *connection) standing() standing {
	switch asked := c.asked.Load(); {
	case asked == 0:
		return silent
	case asked == c.out.answered.Load():
		return idle
	}
	return busy
}

// staler reports whether c should be closed before other.
func (c *connection) staler(other *connection) bool {
	return cmp.Or(cmp.Compare(c.standing(), other.standing()), cmp.Compare(c.used.Load(), other.used.Load())) < 0
}

// quiet is the time since c's last answer, or since it was accepted.
func (c *connection) quiet() time.Duration {
	return time.Since(c.server.started) - time.Duration(c.used.Load())
}

func (c *connection) touch(now time.Time) { c.used.Store(int64(now.Sub(c.server.started))) }

// arrive returns once c has a place and, if it may be a broker's, has shown whether it is.
func (c *connection) arrive() error {
	if c.guard != nil {
		if err := c.server.admit(c); err != nil {
			return err
		}
	}
	if c.refusal != nil {
		if err := c.awaitPlace(); err != nil {
			return err
		}
	}
	return c.identify(c.reading)
}

func (c *connection) awaitPlace() error {
	ctx, cancel := context.WithTimeout(c.reading, lobbyWait)
	defer cancel()
	defer context.AfterFunc(ctx, c.in.interrupt)()
	if err := c.identify(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	for c.reading.Err() == nil {
		if c.refusal = c.server.door.enter(c); c.refusal == nil || c.hopeless() || ctx.Err() != nil {
			return c.refusal
		}
		sleep(ctx, lobbyCheck)
	}
	return c.reading.Err()
}

// identify looks at the start of the first request after the login, which stays unread.
func (c *connection) identify(ctx context.Context) error {
	if !c.unknown {
		return nil
	}
	opening, err := c.in.peek(ctx, peer.OpeningBytes)
	if err != nil {
		return err
	}
	if c.unknown = false; !peer.Sent(opening) {
		return nil
	}
	if s := c.server; s.mayBeBroker != nil && !s.mayBeBroker(c.session.principal, c.host) {
		s.pretenderLog.Do(func() {
			s.logger.Warn("a client says that it is a broker, but its principal lacks ClusterAction; if it is one, add the principal to super.users",
				"client", c.conn.RemoteAddr(), "principal", c.session.principal)
		})
		return nil
	}
	c.server.door.recognize(c)
	c.in.trusted, c.in.budget, c.held.ledger = true, &c.server.brokersBudget, c.server.brokersHold
	return nil
}
