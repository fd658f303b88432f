package store

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

// fault stands before a working store, and decides what a request meets.
type fault func(w http.ResponseWriter, r *http.Request, store http.Handler)

// fakeStore is an S3 store in memory with one bucket, behind a changeable fault.
type fakeStore struct {
	store http.Handler
	fault atomic.Pointer[fault]
}

func newFakeStore(t *testing.T) *fakeStore {
	backend := s3mem.New()
	must(t, backend.CreateBucket("bucket"))
	return &fakeStore{store: gofakes3.New(backend).Server()}
}

func (s *fakeStore) inject(f fault) { s.fault.Store(&f) }

func (s *fakeStore) heal() { s.fault.Store(nil) }

func (s *fakeStore) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if f := s.fault.Load(); f != nil {
		(*f)(w, r, s.store)
	} else {
		s.store.ServeHTTP(w, r)
	}
}

// first applies f to the first n requests that match, and to no others.
func first(n int64, match func(*http.Request) bool, f fault) fault {
	var seen atomic.Int64
	return func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if match(r) && seen.Add(1) <= n {
			f(w, r, store)
		} else {
			store.ServeHTTP(w, r)
		}
	}
}

const always = 1 << 30

func anyRequest(*http.Request) bool { return true }

func refuse(status int, code string) fault {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code><Message>as the test ordered</Message></Error>", code)
	}
}

// relay sends the head of the store's answer, and returns its body.
func relay(w http.ResponseWriter, r *http.Request, store http.Handler) []byte {
	answer := httptest.NewRecorder()
	store.ServeHTTP(answer, r)
	for name, values := range answer.Header() {
		w.Header()[name] = values
	}
	w.WriteHeader(answer.Code)
	return answer.Body.Bytes()
}

func flush(w http.ResponseWriter, data []byte) {
	_, _ = w.Write(data)
	_ = http.NewResponseController(w).Flush()
}

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// openFake returns a bucket on a fake store, reached over loopback.
func openFake(t *testing.T, scheme string) (*Bucket, *fakeStore) {
	s := newFakeStore(t)
	return open(t, serviceConfig(scheme, serve(t, s))), s
}

// openPiped is openFake for a synctest bubble, whose clock a socket would stop.
func openPiped(t *testing.T, scheme string) (*Bucket, *fakeStore) {
	s, listener := newFakeStore(t), make(pipeListener)
	server := &http.Server{Handler: s}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	b := open(t, serviceConfig(scheme, "http://127.0.0.1:1"))
	b.backoff = firstBackoff
	b.transport.pool.DialContext = func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		listener <- far
		return near, nil
	}
	return b, s
}

type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error { close(l); return nil }

func (pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

func freeAddr(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// minioServer is a real MinIO, whose address and data outlast a restart.
type minioServer struct {
	binary, dir, addr string
	region            string // empty accepts any
	caFile            string // of its certificate's authority; empty for no TLS
	kmsKey            string // name:base64; empty for no key service
	cmd               *exec.Cmd
}

// tool returns the path of a program that a target of the Makefile installs.
func tool(t *testing.T, name, target string) string {
	t.Helper()
	binary, err := exec.LookPath(filepath.Join("..", "..", ".tools", "bin", name))
	if err != nil {
		binary, err = exec.LookPath(name)
	}
	if err != nil {
		reason := "needs " + name + ": run make " + target
		if os.Getenv("FIRN_TEST_NO_SKIP") == "1" {
			t.Fatal(reason)
		}
		t.Skip(reason)
	}
	binary, err = filepath.Abs(binary)
	must(t, err)
	return binary
}

func startMinio(t *testing.T, region string, options ...func(*testing.T, *minioServer)) *minioServer {
	t.Helper()
	m := &minioServer{binary: tool(t, "minio", "tools"), dir: t.TempDir(), addr: freeAddr(t), region: region}
	for _, option := range options {
		option(t, m)
	}
	t.Cleanup(m.stop)
	m.start(t)
	return m
}

func (m *minioServer) start(t *testing.T) {
	t.Helper()
	cmd := exec.Command(m.binary, "server", "--quiet", "--address", m.addr, filepath.Join(m.dir, "data"))
	cmd.Env = []string{
		"HOME=" + m.dir, "MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_SITE_REGION=" + m.region,
		"MINIO_ROOT_USER=" + testAccessKey, "MINIO_ROOT_PASSWORD=" + testSecretKey,
	}
	if m.kmsKey != "" {
		cmd.Env = append(cmd.Env, "MINIO_KMS_SECRET_KEY="+m.kmsKey)
	}
	must(t, cmd.Start())
	m.cmd = cmd
	trust, err := trusting(m.caFile)
	must(t, err)
	awaitHealthy(t, m.endpoint()+"/minio/health/cluster", trust)
}

func (m *minioServer) endpoint() string {
	if m.caFile != "" {
		return "https://" + m.addr
	}
	return "http://" + m.addr
}

func awaitHealthy(t *testing.T, url string, trust *tls.Config) {
	t.Helper()
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: trust}, Timeout: time.Second}
	for poll, deadline := time.Tick(20*time.Millisecond), time.Now().Add(time.Minute); time.Now().Before(deadline); <-poll {
		if resp, err := client.Get(url); err == nil {
			_ = resp.Body.Close()
			if resp.StatusCode == http.StatusOK {
				return
			}
		}
	}
	t.Fatal(url + " never said that the store is ready")
}

func (m *minioServer) stop() {
	if m.cmd != nil {
		_ = m.cmd.Process.Kill()
		_ = m.cmd.Wait()
		m.cmd = nil
	}
}

// newBucket creates an empty bucket.
func (m *minioServer) newBucket(t *testing.T, scheme string) Config {
	t.Helper()
	return newBucket(t, scheme, m.endpoint(), m.region, m.caFile)
}

var buckets atomic.Int64

func newBucket(t *testing.T, scheme, endpoint, region, caFile string) Config {
	t.Helper()
	cfg := serviceConfig(scheme, endpoint)
	cfg.CAFile = caFile
	cfg.URL, cfg.Region = fmt.Sprintf("%s://bucket-%d/pre/fix", scheme, buckets.Add(1)), region
	creating := cfg
	creating.CreateBucket = true
	must(t, open(t, creating).Probe(t.Context()))
	return cfg
}
