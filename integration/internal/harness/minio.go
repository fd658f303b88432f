package harness

import (
	"crypto/rand"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// The keys and region of every MinIO that the harness starts.
const (
	AccessKey = "firn-test"
	SecretKey = "firn-test-secret"
	Region    = "us-east-1"
)

// Drivers returns the URL schemes of the broker's S3 drivers.
func Drivers() []string { return []string{"s3", "minio"} }

// MinIO is a real object store whose port and objects outlast its restarts.
type MinIO struct {
	Addr string // host:port
	URL  string // http://host:port, or https://

	binary, dir string
	env         []string
	http        *http.Client
	client      *minio.Client
	process     *Process
	buckets     atomic.Int64
}

var sharedMinIO struct {
	once   sync.Once
	server *MinIO
	err    error
}

// SharedMinIO returns the server that this process's tests share. They must
// not stop it.
func SharedMinIO(t T) *MinIO {
	t.Helper()
	binary := Tool(t, "minio")
	sharedMinIO.once.Do(func() { sharedMinIO.server, sharedMinIO.err = startSharedMinIO(binary) })
	must(t, "start MinIO", sharedMinIO.err)
	return sharedMinIO.server
}

func startSharedMinIO(binary string) (*MinIO, error) {
	dir, err := sharedDir()
	if err != nil {
		return nil, err
	}
	addr, err := sharedAddr()
	if err != nil {
		return nil, err
	}
	m, err := newMinIO(binary, dir, addr)
	if err != nil {
		return nil, err
	}
	atClose(m.Stop)
	return m, m.start()
}

// StartMinIO starts a server of the test's own, which it may stop and start.
func StartMinIO(t T) *MinIO {
	t.Helper()
	m, err := newMinIO(Tool(t, "minio"), t.TempDir(), FreeAddr(t))
	must(t, "make a client for MinIO", err)
	t.Cleanup(m.Stop)
	m.Start(t)
	return m
}

// KMSKey names the one key of a server from StartSecureMinIO.
const KMSKey = "firn-test-key"

// StartSecureMinIO is StartMinIO with a certificate from ca, and a key to encrypt with.
func StartSecureMinIO(t T, ca *Authority) *MinIO {
	t.Helper()
	m := &MinIO{Addr: FreeAddr(t), binary: Tool(t, "minio"), dir: t.TempDir()}
	must(t, "make a client for MinIO", m.connect(ca.TLS(nil)))
	id, certs, key := ca.Issue("store"), filepath.Join(m.dir, "certs"), make([]byte, 32)
	must(t, "give MinIO its certificate", errors.Join(os.Mkdir(certs, 0o700),
		os.Link(id.CertFile, filepath.Join(certs, "public.crt")), os.Link(id.KeyFile, filepath.Join(certs, "private.key"))))
	rand.Read(key)
	m.env = []string{"MINIO_KMS_SECRET_KEY=" + KMSKey + ":" + base64.StdEncoding.EncodeToString(key)}
	t.Cleanup(m.Stop)
	m.Start(t)
	return m
}

func newMinIO(binary, dir, addr string) (*MinIO, error) {
	m := &MinIO{Addr: addr, binary: binary, dir: dir}
	return m, m.connect(nil)
}

// connect makes the clients, which use TLS unless trust is nil.
func (m *MinIO) connect(trust *tls.Config) (err error) {
	m.URL, m.http = "http://"+m.Addr, httpClient
	if trust != nil {
		m.URL = "https://" + m.Addr
		m.http = &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: trust}, Timeout: Patience}
	}
	m.client, err = minio.New(m.Addr, &minio.Options{
		Creds:     credentials.NewStaticV4(AccessKey, SecretKey, ""),
		Region:    Region,
		Secure:    trust != nil,
		Transport: m.http.Transport,
	})
	return err
}

// Start starts a stopped server again and waits until it serves.
func (m *MinIO) Start(t T) {
	t.Helper()
	must(t, "start MinIO", m.start())
}

func (m *MinIO) start() (err error) {
	cmd := Command(m.binary, "server", "--quiet", "--address", m.Addr,
		"--certs-dir", filepath.Join(m.dir, "certs"), filepath.Join(m.dir, "data"))
	cmd.Env = append(cmd.Env, "HOME="+m.dir, "MINIO_ROOT_USER="+AccessKey, "MINIO_ROOT_PASSWORD="+SecretKey,
		"MINIO_UPDATE=off", "MINIO_BROWSER=off")
	cmd.Env = append(cmd.Env, m.env...)
	if m.process, err = spawn(cmd); err != nil {
		return err
	}
	err = m.process.awaitReady(func() bool {
		resp, err := m.http.Get(m.URL + "/minio/health/cluster")
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
	})
	if err != nil {
		return fmt.Errorf("%w:\n%s%s", err, m.process.Stdout(), m.process.Stderr())
	}
	return nil
}

// Stop kills the server, as an outage would.
func (m *MinIO) Stop() {
	if m.process != nil {
		m.process.Kill()
	}
}

// Process returns the process of the latest start.
func (m *MinIO) Process() *Process { return m.process }

// NewBucket makes an empty bucket for a broker to reach by the given driver.
func (m *MinIO) NewBucket(t T, driver string) *Bucket {
	t.Helper()
	b := &Bucket{Name: fmt.Sprint("bucket-", m.buckets.Add(1)), Driver: driver, Server: m, t: t}
	must(t, "make a bucket", m.client.MakeBucket(Context(t), b.Name, minio.MakeBucketOptions{}))
	return b
}

// EachDriver runs a test once for each S3 driver, as parallel subtests, each
// with a bucket of its own on the shared MinIO.
func EachDriver(t *testing.T, test func(t *testing.T, bucket *Bucket)) {
	t.Helper()
	for _, driver := range Drivers() {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			test(t, SharedMinIO(t).NewBucket(t, driver))
		})
	}
}
