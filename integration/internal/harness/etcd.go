package harness

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

// Etcd is a real etcd, a process for each member, whose ports and data outlast
// its restarts.
type Etcd struct {
	Members []*EtcdMember

	// These may be changed before any start.
	Flags []string    // for every member, after the harness's own
	TLS   *tls.Config // of Client. If it is set, members serve clients by https, with certificates that Flags name

	binary   string
	prefixes atomic.Int64
}

// EtcdMember is one of an etcd's processes.
type EtcdMember struct {
	Addr string // host:port, for clients
	Dir  string // its data

	etcd          *Etcd
	name          string
	peer, metrics string // URLs
	process       *Process
	frozen        bool
}

// NewEtcd prepares an etcd of the test's own without starting it.
func NewEtcd(t T, members int, flags ...string) *Etcd {
	t.Helper()
	e := &Etcd{binary: EtcdBinary(t), Flags: flags}
	for range members {
		e.add(t.TempDir(), FreeAddr(t), FreeAddr(t), FreeAddr(t))
	}
	t.Cleanup(func() {
		e.Kill()
		for _, m := range e.Members {
			if t.Failed() && m.process != nil {
				t.Logf("log of etcd on %s:\n%s", m.Addr, tail(m.process.Stderr(), 10))
			}
		}
	})
	return e
}

// StartEtcd is NewEtcd and Start.
func StartEtcd(t T, members int, flags ...string) *Etcd {
	t.Helper()
	e := NewEtcd(t, members, flags...)
	e.Start(t)
	return e
}

var sharedEtcd struct {
	once   sync.Once
	server *Etcd
	err    error
}

// SharedEtcd returns the etcd of one member that this process's tests share.
// They must not stop, compact or fill it.
func SharedEtcd(t T) *Etcd {
	t.Helper()
	binary := EtcdBinary(t)
	sharedEtcd.once.Do(func() { sharedEtcd.server, sharedEtcd.err = startSharedEtcd(binary) })
	must(t, "start etcd", sharedEtcd.err)
	return sharedEtcd.server
}

func startSharedEtcd(binary string) (*Etcd, error) {
	dir, err := sharedDir()
	if err != nil {
		return nil, err
	}
	var addrs [3]string
	for i := range addrs {
		if addrs[i], err = sharedAddr(); err != nil {
			return nil, err
		}
	}
	e := &Etcd{binary: binary}
	e.add(dir, addrs[0], addrs[1], addrs[2])
	atClose(e.Kill)
	return e, startMembers(e.Members)
}

func (e *Etcd) add(dir, client, peer, metrics string) {
	e.Members = append(e.Members, &EtcdMember{
		Addr: client, Dir: filepath.Join(dir, "etcd"),
		etcd: e, name: fmt.Sprint("member-", len(e.Members)), peer: "http://" + peer, metrics: "http://" + metrics,
	})
}

// URLs returns where the members serve clients.
func (e *Etcd) URLs() []string {
	var urls []string
	for _, m := range e.Members {
		urls = append(urls, e.url(m.Addr))
	}
	return urls
}

func (e *Etcd) url(addr string) string {
	if e.TLS != nil {
		return "https://" + addr
	}
	return "http://" + addr
}

// NewPrefix returns the settings of a cluster on this etcd, under a prefix that
// no other has.
func (e *Etcd) NewPrefix() Settings {
	return Settings{
		"etcd.endpoints": strings.Join(e.URLs(), ","),
		"etcd.prefix":    fmt.Sprint("/firn-", e.prefixes.Add(1)),
	}
}

// Client returns a client that is closed when the test ends.
func (e *Etcd) Client(t T) *clientv3.Client {
	t.Helper()
	client, err := clientv3.New(clientv3.Config{Endpoints: e.URLs(), TLS: e.TLS, Logger: zap.NewNop()})
	must(t, "make a client for etcd", err)
	t.Cleanup(func() { client.Close() })
	return client
}

// Start starts the members that are down, and waits until all serve.
func (e *Etcd) Start(t T) {
	t.Helper()
	must(t, "start etcd", startMembers(e.Members))
}

// Stop sends every member SIGTERM, and waits for them to go.
func (e *Etcd) Stop(t T) {
	t.Helper()
	for _, m := range e.Members {
		m.Stop(t)
	}
}

// Kill kills every member.
func (e *Etcd) Kill() {
	for _, m := range e.Members {
		m.Kill()
	}
}

// BackUp copies every member's data as it is at one moment. The function that it
// returns kills etcd, puts the copies back and starts it again.
func (e *Etcd) BackUp(t T) (restore func()) {
	t.Helper()
	var restores []func()
	for _, m := range e.Members {
		m.Freeze()
		defer m.Thaw()
	}
	for _, m := range e.Members {
		restores = append(restores, BackUp(t, m.Dir))
	}
	return func() {
		t.Helper()
		e.Kill()
		for _, restore := range restores {
			restore()
		}
		e.Start(t)
	}
}

// Leader waits until one member that is neither down nor frozen leads.
func (e *Etcd) Leader(t T) *EtcdMember {
	t.Helper()
	var leaders []*EtcdMember
	Eventually(t, "etcd has a leader", func() error {
		leaders = slices.DeleteFunc(slices.Clone(e.Members), func(m *EtcdMember) bool { return !m.leads() })
		if len(leaders) != 1 {
			return fmt.Errorf("%d members say that they lead", len(leaders))
		}
		return nil
	})
	return leaders[0]
}

func (m *EtcdMember) leads() bool {
	if !m.Running() || m.frozen {
		return false
	}
	_, page, _ := httpGet(m.metrics + "/metrics")
	return strings.Contains(page, "\netcd_server_is_leader 1\n")
}

// startMembers launches all before it waits for any, since none serves without
// a quorum.
func startMembers(members []*EtcdMember) error {
	for _, m := range members {
		if err := m.launch(); err != nil {
			return err
		}
	}
	for _, m := range members {
		// This port is plain and needs no password, whatever the flags.
		err := m.process.awaitReady(func() bool {
			status, _, _ := httpGet(m.metrics + "/readyz")
			return status == http.StatusOK
		})
		if err != nil {
			return errors.Join(err, errors.New(tail(m.process.Stderr(), 20)))
		}
	}
	return nil
}

func (m *EtcdMember) launch() (err error) {
	if m.Running() {
		return nil
	}
	var all []string
	for _, other := range m.etcd.Members {
		all = append(all, other.name+"="+other.peer)
	}
	url := m.etcd.url(m.Addr)
	m.frozen = false
	m.process, err = spawn(Command(m.etcd.binary, append([]string{
		"--name", m.name, "--data-dir", m.Dir, "--initial-cluster", strings.Join(all, ","),
		"--listen-client-urls", url, "--advertise-client-urls", url,
		"--listen-peer-urls", m.peer, "--initial-advertise-peer-urls", m.peer,
		"--listen-metrics-urls", m.metrics, "--log-level", "warn",
		"--unsafe-no-fsync", // tests kill processes, which the page cache outlives
	}, m.etcd.Flags...)...))
	return err
}

// Start starts the member again, and waits until it serves.
func (m *EtcdMember) Start(t T) {
	t.Helper()
	must(t, "start etcd", startMembers([]*EtcdMember{m}))
}

// Stop sends SIGTERM, on which a leader hands over, and waits for the member to go.
func (m *EtcdMember) Stop(t T) {
	t.Helper()
	m.process.Signal(syscall.SIGTERM)
	m.process.Wait(t)
}

// Kill sends SIGKILL and waits for the member to go.
func (m *EtcdMember) Kill() {
	if m.process != nil {
		m.process.Kill()
	}
}

// Freeze suspends the member. Its connections stay open and silent.
func (m *EtcdMember) Freeze() {
	m.frozen = true
	m.process.Freeze()
}

// Thaw lets a frozen member go on.
func (m *EtcdMember) Thaw() {
	m.frozen = false
	m.process.Signal(syscall.SIGCONT)
}

// Running reports whether the member's process is alive.
func (m *EtcdMember) Running() bool { return m.process != nil && m.process.Running() }

// Process returns the process of the latest start.
func (m *EtcdMember) Process() *Process { return m.process }
