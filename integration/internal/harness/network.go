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
	byID  map[int32]*links
	lanes map[lane]*linkproxy.Link
}

// A lane is the connections to a broker that open with one kind of request.
type lane struct {
	to  int32
	key kmsg.Key
}

func (n *network) lane(l lane) *linkproxy.Link {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.lanes == nil {
		n.lanes = map[lane]*linkproxy.Link{}
	}
	if n.lanes[l] == nil {
		n.lanes[l] = &linkproxy.Link{}
	}
	return n.lanes[l]
}

// links are one broker's. A connection between two brokers crosses the peer
// links of both.
type links struct{ etcd, peers linkproxy.Link }

func (n *network) links(id int32) *links {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.byID == nil {
		n.byID = map[int32]*links{}
	}
	if n.byID[id] == nil {
		n.byID[id] = &links{}
	}
	return n.byID[id]
}

// attach starts a broker's proxies and returns the settings that use them.
func (n *network) attach(t T, id int32, etcd *Etcd) Settings {
	t.Helper()
	own := n.links(id)
	proxy := func(target string, route linkproxy.Route) string {
		addr := FreeAddr(t)
		p, err := linkproxy.Start(addr, target, route)
		must(t, "start a proxy", err)
		t.Cleanup(p.Close)
		return addr
	}
	var endpoints []string
	for _, m := range etcd.Members {
		endpoints = append(endpoints, etcd.url(proxy(m.Addr, linkproxy.Over(&own.etcd))))
	}
	listener := FreeAddr(t)
	advertised := proxy(listener, func(opening io.Reader) ([]*linkproxy.Link, error) {
		key, name, err := readHeader(opening)
		if err != nil {
			return nil, err
		}
		caller, err := strconv.ParseInt(name[strings.LastIndexByte(name, '-')+1:], 10, 32)
		if err != nil {
			t.Errorf("the client id %q, on the inter-broker listener, does not end in a broker's id", name)
			return nil, err
		}
		return []*linkproxy.Link{&own.peers, &n.links(int32(caller)).peers, n.lane(lane{id, key})}, nil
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

func (c *Cluster) needNetwork() {
	c.t.Helper()
	if c.network == nil {
		c.t.Fatalf("only a cluster that is Cuttable has links to cut")
	}
}

func (c *Cluster) links(b *Broker) *links {
	c.t.Helper()
	c.needNetwork()
	return c.network.links(b.ID)
}

// CutFromEtcd silences all traffic between a broker and etcd.
func (c *Cluster) CutFromEtcd(b *Broker) {
	c.t.Helper()
	c.links(b).etcd.Cut()
}

// CutFromPeers silences all traffic between a broker and the other brokers,
// whichever of them made the connection.
func (c *Cluster) CutFromPeers(b *Broker) {
	c.t.Helper()
	c.links(b).peers.Cut()
}

// Hold silences one kind of request from the other brokers to these, and its
// answers, until release or Heal. Fetch and WriteTxnMarkers can be held, since
// each has connections of its own.
func (c *Cluster) Hold(key kmsg.Key, to ...*Broker) (release func()) {
	c.t.Helper()
	c.needNetwork()
	for _, b := range to {
		c.network.lane(lane{b.ID, key}).Cut()
	}
	return func() {
		for _, b := range to {
			c.network.lane(lane{b.ID, key}).Heal()
		}
	}
}

// Heal mends every cut. What was held back arrives now.
func (c *Cluster) Heal() {
	c.t.Helper()
	for _, b := range c.Brokers {
		c.links(b).etcd.Heal()
		c.links(b).peers.Heal()
	}
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	for _, link := range c.network.lanes {
		link.Heal()
	}
}
