package server

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/firn/firn/broker/internal/limit"
)

const (
	// lobbyWait is how long a connection that has no place waits for one, or may
	// take to show that it is a broker's. It tries every lobbyCheck.
	lobbyWait  = time.Second
	lobbyCheck = 50 * time.Millisecond

	// leastQuiet is how long a connection must have gone without a request to lose its
	// descriptor to a client. Without it, newcomers would evict each other in turn.
	leastQuiet = time.Second

	// staleSample is how many connections the search for the stalest looks at.
	staleSample = 128
)

var (
	errNoDescriptor = limit.Descriptors.Exceeded(errors.New("connections have used their share of the file descriptors; raise ulimit -n"))
	errMadeWay      = limit.Connections.Exceeded(errors.New("it made way for a connection that max.connections does not keep out"))
)

// A door decides which connections have a place. It is safe for concurrent use.
type door struct {
	// capacity and lobbySize are what the file descriptors allow.
	capacity, lobbySize int

	mu     sync.Mutex
	quota  quota
	inside map[*connection]struct{}
	byIP   map[netip.Addr]int // of those inside, but for brokers; never zero
	lobby  []*connection      // by arrival
	porch  []*connection      // by arrival
}

// A quota is config.Connections with its hosts looked up.
type quota struct {
	total, perIP int
	overrides    map[netip.Addr]int
}

func newDoor(files Descriptors) *door {
	return &door{
		capacity: files.Connections, lobbySize: files.Lobby,
		quota:  quota{total: math.MaxInt, perIP: math.MaxInt},
		inside: map[*connection]struct{}{}, byIP: map[netip.Addr]int{},
	}
}

// enter gives c a place, or says why not. It may close another to that end.
func (d *door) enter(c *connection) error {
	d.mu.Lock()
	evicted, reason := d.room(c)
	if reason != nil && evicted == nil {
		d.mu.Unlock()
		return reason
	}
	d.remove(evicted)
	d.remove(c)
	if d.inside[c] = struct{}{}; !c.broker {
		d.byIP[c.ip]++
	}
	if evicted == nil {
		evicted, reason = d.trimPorch(), errPorchFull
	}
	d.mu.Unlock()
	if evicted != nil {
		evicted.evict(reason)
	}
	return nil
}

// room returns the limit in c's way, if any, and a connection whose end would lift it.
func (d *door) room(c *connection) (*connection, error) {
	if err := d.addressLimit(c); err != nil {
		return nil, err
	}
	full := len(d.inside) >= d.quota.total
	switch {
	case full && !c.privileged():
		return nil, limit.Connections.Exceeded(fmt.Errorf("the broker may have %d connections, by max.connections", d.quota.total))
	case full:
		if other := d.stalest((*connection).privileged); other != nil {
			return other, errMadeWay
		}
	}
	if len(d.inside) < d.capacity {
		return nil, nil
	}
	other := d.stalest(func(c *connection) bool { return c.broker })
	if other != nil && !c.broker && (other.standing() == busy || other.quiet() < leastQuiet) {
		other = nil
	}
	return other, errNoDescriptor
}

func (d *door) addressLimit(c *connection) error {
	most, overridden := d.quota.overrides[c.ip]
	if !overridden {
		most = d.quota.perIP
	}
	if d.byIP[c.ip] < most || c.broker {
		return nil
	}
	return limit.ConnectionsPerIP.Exceeded(fmt.Errorf("its address may have %d connections, by max.connections.per.ip and its overrides", most))
}

// stalest returns the connection that has the least to lose, of a sample of those
// that are not spared. It returns nil if all are.
func (d *door) stalest(spared func(*connection) bool) (stalest *connection) {
	seen := 0
	for c := range d.inside {
		if spared(c) {
			continue
		}
		if stalest == nil || c.staler(stalest) {
			stalest = c
		}
		if seen++; seen == staleSample {
			break
		}
	}
	return stalest
}

// queue puts c in the lobby. A full one loses its eldest, so that no number of
// silent connections keeps a broker's from being heard.
func (d *door) queue(c *connection) (eldest *connection) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.remove(c)
	if len(d.lobby) >= d.lobbySize {
		eldest = d.lobby[0]
		d.remove(eldest)
	}
	d.lobby = append(d.lobby, c)
	return eldest
}

// recognize marks c as another broker's.
func (d *door) recognize(c *connection) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if _, ok := d.inside[c]; ok {
		d.uncount(c.ip)
	}
	c.broker = true
}

func (d *door) leave(c *connection) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.remove(c)
}

// remove forgets c, wherever it is or is not.
func (d *door) remove(c *connection) {
	if _, ok := d.inside[c]; !ok {
		d.lobby, d.porch = without(d.lobby, c), without(d.porch, c)
		return
	}
	if delete(d.inside, c); !c.broker {
		d.uncount(c.ip)
	}
}

func without(line []*connection, c *connection) []*connection {
	if i := slices.Index(line, c); i >= 0 {
		return slices.Delete(line, i, i+1)
	}
	return line
}

func (d *door) uncount(ip netip.Addr) {
	if d.byIP[ip]--; d.byIP[ip] == 0 {
		delete(d.byIP, ip)
	}
}

// setQuota closes the connections that a lower total has no place for, as Kafka does.
func (d *door) setQuota(q quota) {
	var surplus []*connection
	d.mu.Lock()
	for d.quota = q; len(d.inside) > q.total; {
		c := d.stalest((*connection).privileged)
		if c == nil {
			break
		}
		d.remove(c)
		surplus = append(surplus, c)
	}
	d.mu.Unlock()
	for _, c := range surplus {
		c.evict(limit.Connections.Exceeded(fmt.Errorf("max.connections has been lowered to %d", q.total)))
	}
}

// load returns the number of connections that have a place, and of those on the porch.
func (d *door) load() (inside, porch int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.inside), len(d.porch)
}
