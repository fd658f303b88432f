package harness

import (
	"encoding/binary"
	"io"
	"strconv"
	"strings"
	"sync"

	"github.com/firn/firn/integration/internal/linkproxy"
)

// network is what lies between a cuttable cluster's brokers, and between them
// and etcd. Clients and the bucket are not on it.
type network struct {
	mu   sync.Mutex
	byID map[int32]*links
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
		name, err := clientID(opening)
		if err != nil {
			return nil, err
		}
		caller, err := strconv.ParseInt(name[strings.LastIndexByte(name, '-')+1:], 10, 32)
		if err != nil {
			t.Errorf("the client id %q, on the inter-broker listener, does not end in a broker's id", name)
			return nil, err
		}
		return []*linkproxy.Link{&own.peers, &n.links(int32(caller)).peers}, nil
	})
	return Settings{
		"etcd.endpoints":                 strings.Join(endpoints, ","),
		"listeners":                      "PEERS://" + listener,
		"advertised.listeners":           "PEERS://" + advertised,
		"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,PEERS:PLAINTEXT",
		"inter.broker.listener.name":     "PEERS",
	}
}

// clientID reads a Kafka request as far as its client id. All callers come from
// the same address, so nothing else tells which broker is calling.
func clientID(request io.Reader) (string, error) {
	var header struct {
		Size, KeyAndVersion, Correlation int32
		Length                           int16
	}
	if err := binary.Read(request, binary.BigEndian, &header); err != nil {
		return "", err
	}
	name := make([]byte, max(0, header.Length))
	_, err := io.ReadFull(request, name)
	return string(name), err
}

func (c *Cluster) links(b *Broker) *links {
	c.t.Helper()
	if c.network == nil {
		c.t.Fatalf("only a cluster that is Cuttable has links to cut")
	}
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

// Heal mends every cut. What was held back arrives now.
func (c *Cluster) Heal() {
	c.t.Helper()
	for _, b := range c.Brokers {
		c.links(b).etcd.Heal()
		c.links(b).peers.Heal()
	}
}
