package cluster

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"

	"github.com/firn/firn/broker/internal/meta"
)

// patience bounds every wait in these tests; none should come near it.
const patience = time.Minute

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got error %v, want one that says %q", err, words)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func connect(t *testing.T, cfg Config) *Cluster {
	t.Helper()
	c, err := Connect(t.Context(), cfg)
	check(t, err)
	t.Cleanup(func() { check(t, c.Close()) })
	return c
}

func embedded(t *testing.T) Config {
	return Config{Dir: t.TempDir(), Prefix: "/firn", SessionTimeout: time.Hour}
}

func registration(id int32, directories ...string) Registration {
	return Registration{NodeID: id, Directories: directories, Endpoints: map[string]meta.Endpoint{"PLAINTEXT": {Host: "127.0.0.1", Port: 9092}}}
}

// broker connects, registers and stands for controller.
func broker(t *testing.T, cfg Config, r Registration) *Cluster {
	t.Helper()
	c := connect(t, cfg)
	_, err := c.Register(t.Context(), r)
	check(t, err)
	check(t, c.Campaign(t.Context()))
	return c
}

// crash stops c's work and leaves its lease behind.
func crash(c *Cluster) {
	c.stop(ErrClosed)
	c.wg.Wait()
	c.lease.Store(0)
}

func onBroker(id int32, partitions int) [][]int32 {
	replicas := make([][]int32, partitions)
	for i := range replicas {
		replicas[i] = []int32{id}
	}
	return replicas
}

func create(t *testing.T, c *Cluster, name string, partitions int) meta.TopicID {
	t.Helper()
	id, _, err := c.CreateTopic(t.Context(), name, onBroker(c.Self().ID, partitions), nil)
	check(t, err)
	return id
}

// takeOver has the controller c elect itself for every partition of a topic.
func takeOver(t *testing.T, c *Cluster, id meta.TopicID) {
	t.Helper()
	im, err := c.Sync(t.Context())
	check(t, err)
	var elections []meta.Transition
	for i := range im.TopicByID(id).Partitions {
		tr := im.TopicByID(id).Transition(int32(i))
		tr.Leader, tr.ISR, tr.NewEpoch = c.Self(), []meta.Member{c.Self()}, true
		elections = append(elections, tr)
	}
	_, err = c.Control(t.Context(), im, elections)
	check(t, err)
}

// external is an etcd with a loopback port, and a client that goes around it.
type external struct {
	*clientv3.Client
	server *embed.Etcd
	addr   string
}

func startExternal(t *testing.T) external {
	t.Helper()
	cfg := embeddedConfig(t.TempDir(), slog.New(slog.DiscardHandler))
	cfg.ListenClientUrls = []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	cfg.UnsafeNoFsync, cfg.EnableGRPCGateway = true, false
	cfg.TickMs, cfg.ElectionMs = 10, 50
	server, err := embed.StartEtcd(cfg)
	check(t, err)
	check(t, awaitReady(t.Context(), server.Server, false))
	e := external{Client: v3client.New(server.Server), server: server, addr: server.Clients[0].Addr().String()}
	t.Cleanup(func() {
		_ = e.Close()
		server.Close()
	})
	return e
}

func dialing(addr string) Config {
	return Config{Endpoints: []string{addr}, Prefix: "/firn", SessionTimeout: time.Hour}
}

func (e external) has(t *testing.T, key string) bool {
	resp, err := e.Get(t.Context(), key)
	check(t, err)
	return resp.Count > 0
}

// proxy stands between a broker and etcd, to lose answers and cut connections.
type proxy struct {
	addr string
	deaf atomic.Bool // requests arrive, and answers are lost

	mu    sync.Mutex
	cut   bool
	conns []net.Conn
}

func startProxy(t *testing.T, target string) *proxy {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	p := &proxy{addr: listener.Addr().String()}
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := new(net.Dialer).DialContext(context.Background(), "tcp", target)
			if err != nil {
				_ = client.Close()
				continue
			}
			p.admit(client, server)
			wg.Go(func() { _, _ = io.Copy(server, client); _ = server.Close() })
			wg.Go(func() { _, _ = io.Copy(lossy{client, &p.deaf}, server); _ = client.Close() })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		p.setCut(true)
		wg.Wait()
	})
	return p
}

func (p *proxy) admit(conns ...net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns = append(p.conns, conns...)
	if p.cut {
		p.closeAll()
	}
}

// setCut closes every connection, and says whether new ones are refused.
func (p *proxy) setCut(cut bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closeAll()
	p.cut = cut
	p.deaf.Store(false)
}

func (p *proxy) closeAll() {
	for _, conn := range p.conns {
		_ = conn.Close()
	}
	p.conns = nil
}

type lossy struct {
	to   io.Writer
	deaf *atomic.Bool
}

func (l lossy) Write(b []byte) (int, error) {
	if l.deaf.Load() {
		return len(b), nil
	}
	return l.to.Write(b)
}

// journal collects what a cluster logs.
type journal struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (j *journal) logger() *slog.Logger { return slog.New(slog.NewTextHandler(j, nil)) }

func (j *journal) Write(b []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.buf.Write(b)
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.buf.String()
}
