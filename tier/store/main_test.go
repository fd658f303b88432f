package store

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

const (
	testAccessKey = "test-access-key"
	testSecretKey = "test-secret-key"
)

var serviceSchemes = []string{"s3", "minio"}

// TestMain hides every credential that the SDKs could find on this machine.
func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "MINIO_") {
			_ = os.Unsetenv(name)
		}
	}
	_ = os.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	for _, name := range []string{"AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "MINIO_SHARED_CREDENTIALS_FILE"} {
		_ = os.Setenv(name, os.DevNull)
	}
	goleak.VerifyTestMain(m)
}

func serviceConfig(scheme, endpoint string) Config {
	return Config{
		URL: scheme + "://bucket/pre/fix", Endpoint: endpoint, PathStyle: true,
		AccessKey: testAccessKey, SecretKey: testSecretKey, StallTimeout: time.Minute,
	}
}

// open returns a bucket that hardly waits between attempts.
func open(t *testing.T, cfg Config) *Bucket {
	t.Helper()
	b, err := Open(cfg)
	must(t, err)
	t.Cleanup(b.Close)
	b.backoff = time.Millisecond
	if b.keyring != nil {
		b.keyring.pause = time.Millisecond
	}
	return b
}

func eachService(t *testing.T, test func(t *testing.T, scheme string)) {
	for _, scheme := range serviceSchemes {
		t.Run(scheme, func(t *testing.T) { test(t, scheme) })
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Fatalf("got the error %v, want one with %q", err, phrase)
		}
	}
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data)
	return data
}

func section(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

func put(t *testing.T, b *Bucket, key string, data []byte) {
	t.Helper()
	must(t, b.Put(t.Context(), key, section(data), Bulk))
}

func read(t *testing.T, b *Bucket, key string, offset, length int64) ([]byte, error) {
	r, err := b.Get(t.Context(), key, offset, length)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

func wantRange(t *testing.T, b *Bucket, key string, offset, length int64, want []byte) {
	t.Helper()
	got, err := read(t, b, key, offset, length)
	if err != nil || !bytes.Equal(got, want) {
		t.Fatalf("%s at %d for %d: got %d bytes and the error %v, want the %d stored", key, offset, length, len(got), err, len(want))
	}
}

func list(t *testing.T, b *Bucket, dir string) map[string]int64 {
	t.Helper()
	sizes := make(map[string]int64)
	for object, err := range b.List(t.Context(), dir) {
		must(t, err)
		if _, twice := sizes[object.Key]; twice {
			t.Fatalf("%s is listed twice", object.Key)
		}
		sizes[object.Key] = object.Size
	}
	return sizes
}

func wantUnfinished(t *testing.T, b *Bucket, dir string, count int) []Upload {
	t.Helper()
	uploads, err := b.Unfinished(t.Context(), dir)
	if err != nil || len(uploads) != count {
		t.Fatalf("unfinished below %q: got %v and the error %v, want %d", dir, uploads, err, count)
	}
	return uploads
}

func wantCount(t *testing.T, b *Bucket, op op, result result, want int64) {
	t.Helper()
	got := int64(-1)
	for _, c := range b.Stats().Requests {
		if c.Op == string(op) && c.Result == string(result) {
			got = c.Count
		}
	}
	if got != want {
		t.Fatalf("%d %s requests ended %s, want %d; last error: %s", got, op, result, want, b.Stats().LastError)
	}
}

// readerAt lets a test decide what each read of a Put's body does.
type readerAt func(p []byte, offset int64) (int, error)

func (f readerAt) ReadAt(p []byte, offset int64) (int, error) { return f(p, offset) }
