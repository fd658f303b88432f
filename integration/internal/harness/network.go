package harness

import (
	"encoding/binary"
	"io"
	"strconv"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/linkproxy"
)

// network is what lies between a cuttable cluster's brokers, and between them
// and etcd. Clients and the bucket are not on it.
type network struct {
	mu    sync.Mutex
	links map[part]*linkproxy.Link
}

// EtcdID stands for etcd where a broker's id is asked for.
const EtcdID = 0

// A part of the network is what can be cut as one.
type part interface{ isPart() }

type (
	// etcdAccess carries all between a broker and etcd.
	etcdAccess struct{ of int32 }
	// peerAccess carries all between a broker and the others.
	peerAccess struct{ of int32 }
	// A lane is the connections to a broker that open with one kind of request.
	lane struct {
		to  int32
		key kmsg.Key
	}
	// A wire carries bytes one way, whichever end made the connection.
	wire struct{ from, to int32 }
)

func (etcdAccess) isPart() {}
func (peerAccess) isPart() {}
func (lane) isPart()       {}
func (wire) isPart()       {}

func (n *network) link(p part) *linkproxy.Link {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.links[p] == nil {
		n.links[p] = &linkproxy.Link{}
	}
	return n.links[p]
}

// path runs over the wires between two ends, and both ways over the other parts.
func (n *network) path(caller, server int32, over ...part) linkproxy.Path {
	path := linkproxy.Path{
		Forth: []*linkproxy.Link{n.link(wire{caller, server})}, Back: []*linkproxy.Link{n.link(wire{server, caller})},
	}
	for _, p := range over {
		path.Forth, path.Back = append(path.Forth, n.link(p)), append(path.Back, n.link(p))
	}
	return path
}

// attach starts a broker's proxies and returns the settings that use them.
func (n *network) attach(t T, id int32, etcd *Etcd) Settings {
	t.Helper()
	proxy := func(target string, route linkproxy.Route) string {
		addr := FreeAddr(t)
		p, err := linkproxy.Start(addr, target, route)
		must(t, "start a proxy", err)
		t.Cleanup(p.Close)
		return addr
	}
	var endpoints []string
	toEtcd := func(io.Reader) (linkproxy.Path, error) { return n.path(id, EtcdID, etcdAccess{id}), nil }
	for _, m := range etcd.Members {
		endpoints = append(endpoints, etcd.url(proxy(m.Addr, toEtcd)))
	}
	listener := FreeAddr(t)
	advertised := proxy(listener, func(opening io.Reader) (linkproxy.Path, error) {
		key, name, err := readHeader(opening)
		if err != nil {
			return linkproxy.Path{}, err
		}
		caller, err := strconv.ParseInt(name[strings.LastIndexByte(name, '-')+1:], 10, 32)
		if err != nil {
			t.Errorf("the client id %q, on the inter-broker listener, does not end in a broker's id", name)
			return linkproxy.Path{}, err
		}
		return n.path(int32(caller), id, peerAccess{id}, peerAccess{int32(caller)}, lane{id, key}), nil
	})
	return Settings{
		"etcd.endpoints":                 strings.Join(endpoints, ","),
		"listeners":                      "PEERS://" + listener,
		"advertised.listeners":           "PEERS://" + advertised,
		"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,PEERS:PLAINTEXT",
		"inter.broker.listener.name":     "PEERS",
	}
}

// readHeader reads a Kafka request as far as its client id. All callers come from
// the same address, so nothing else tells which broker is calling.
func readHeader(request io.Reader) (key kmsg.Key, clientID string, err error) {
	var header struct {
		Size         int32
		Key, Version int16
		Correlation  int32
		Length       int16
	}
	if err := binary.Read(request, binary.BigEndian, &header); err != nil {
		return 0, "", err
	}
	name := make([]byte, max(0, header.Length))
	_, err = io.ReadFull(request, name)
	return kmsg.Key(header.Key), string(name), err
}

func (c *Cluster) link(p part) *linkproxy.Link {
	c.t.Helper()
	if c.network == nil {
		c.t.Fatalf("only a cluster that is Cuttable has links to cut")
	}
	return c.network.link(p)
}

// Wire returns what carries bytes from one broker, or etcd, to another.
func (c *Cluster) Wire(from, to int32) *linkproxy.Link {
	c.t.Helper()
	return c.link(wire{from, to})
}

// CutFromEtcd silences all traffic between a broker and etcd.
func (c *Cluster) CutFromEtcd(b *Broker) {
	c.t.Helper()
	c.link(etcdAccess{b.ID}).Cut()
}

// CutFromPeers silences all traffic between a broker and the other brokers,
// whichever of them made the connection.
func (c *Cluster) CutFromPeers(b *Broker) {
	c.t.Helper()
	c.link(peerAccess{b.ID}).Cut()
}

// Hold silences one kind of request from the other brokers to these, and its
// answers, until release or Heal. Fetch and WriteTxnMarkers can be held, since
// each has connections of its own.
func (c *Cluster) Hold(key kmsg.Key, to ...*Broker) (release func()) {
	c.t.Helper()
	for _, b := range to {
		c.link(lane{b.ID, key}).Cut()
	}
	return func() {
		for _, b := range to {
			c.link(lane{b.ID, key}).Heal()
		}
	}
}

// Heal mends every cut. What was held back arrives now.
func (c *Cluster) Heal() {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	for _, link := range c.network.links {
		link.Heal()
	}
}
