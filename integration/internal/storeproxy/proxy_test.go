package storeproxy_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

func TestMain(m *testing.M) { harness.Main(m) }

// fixture is a bucket on MinIO that holds "object", and a signing client that
// reaches it through a proxy and never retries.
type fixture struct {
	*storeproxy.Proxy
	bucket *harness.Bucket
	client *minio.Core
	data   []byte
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	server := harness.SharedMinIO(t)
	f := &fixture{Proxy: storeproxy.Start(t, server.Addr), bucket: server.NewBucket(t, "minio")}
	f.data = harness.Text(rand.New(rand.NewPCG(1, 2)), 200_000)
	f.bucket.Put("object", f.data)
	var err error
	f.client, err = minio.NewCore(strings.TrimPrefix(f.URL, "http://"), &minio.Options{
		Creds: credentials.NewStaticV4(harness.AccessKey, harness.SecretKey, ""), Region: harness.Region,
		Transport: &http.Transport{}, MaxRetries: 1,
	})
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func (f *fixture) get(ctx context.Context, options minio.GetObjectOptions) ([]byte, error) {
	body, _, _, err := f.client.GetObject(ctx, f.bucket.Name, "object", options)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

func (f *fixture) put(ctx context.Context, key string, options minio.PutObjectOptions) error {
	_, err := f.client.Client.PutObject(ctx, f.bucket.Name, key, bytes.NewReader(f.data), int64(len(f.data)), options)
	return err
}

func (f *fixture) awaitOpen(t *testing.T, n int) {
	harness.Eventually(t, "the open requests are as many as expected", func() error {
		if len(f.Requests(storeproxy.Request.Open)) != n {
			return errors.New("they are not")
		}
		return nil
	})
}

func TestSignedRequestsPassAndAreRecorded(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	if err := f.put(ctx, "a b/c+d", minio.PutObjectOptions{}); err != nil || !bytes.Equal(f.bucket.Get("a b/c+d"), f.data) {
		t.Fatalf("put: %v", err)
	}
	var ranged minio.GetObjectOptions
	ranged.Set("Range", "bytes=10-99999")
	if got, err := f.get(ctx, ranged); err != nil || !bytes.Equal(got, f.data[10:100_000]) {
		t.Fatalf("get: %d bytes, %v", len(got), err)
	}
	listing := f.client.ListObjectsIter(ctx, f.bucket.Name, minio.ListObjectsOptions{Prefix: "a b/"})
	results, err := f.client.RemoveObjectsWithIter(ctx, f.bucket.Name, listing, minio.RemoveObjectsOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for result := range results {
		if result.Err != nil {
			t.Fatal(result.Err)
		}
	}
	f.awaitOpen(t, 0)
	var got []string
	for _, r := range f.Requests() {
		got = append(got, r.String())
	}
	if want := []string{"put a b/c+d: 200", "get object [10,100000): 206", "list a b/: 200", "delete a b/c+d: 200"}; !slices.Equal(got, want) {
		t.Errorf("recorded %q, want %q", got, want)
	}
}

func TestFaultsBefallOnlyWhatMatches(t *testing.T) {
	f := newFixture(t)
	for name, fault := range map[string]storeproxy.Fault{
		"refusal": {Refuse: storeproxy.SlowDown}, "short body": {ShortBody: true},
	} {
		rule := f.Inject(fault, storeproxy.Ops(storeproxy.Get), storeproxy.Key("^object$"), storeproxy.Nth(2))
		for i := range 3 {
			if _, err := f.get(t.Context(), minio.GetObjectOptions{}); (err != nil) != (i == 1) {
				t.Errorf("%s: request %d ended with %v", name, i+1, err)
			}
		}
		rule.Lift()
	}
}

func TestASpoiltBodyDiffersInOneBit(t *testing.T) {
	f := newFixture(t)
	want, err := f.get(t.Context(), minio.GetObjectOptions{})
	harness.Check(t, err)
	want[len(want)/2] ^= 1
	f.Inject(storeproxy.Fault{SpoilBody: true, SpoilSent: true})
	if got, err := f.get(t.Context(), minio.GetObjectOptions{}); err != nil || !bytes.Equal(got, want) {
		t.Errorf("got %d other bytes, %v", len(got), err)
	}
	if f.put(t.Context(), "new", minio.PutObjectOptions{SendContentMd5: true}) == nil {
		t.Error("the store took an object that does not match its checksum")
	}
}

func TestHooksSurroundTheStoreAndALostAnswerStillWrites(t *testing.T) {
	f := newFixture(t)
	found := make(chan bool, 2)
	look := func(r storeproxy.Request) { _, err := f.bucket.TryGet(r.Key); found <- err == nil }
	f.Inject(storeproxy.Fault{Before: look, After: look, LoseAnswer: true})
	if f.put(t.Context(), "new", minio.PutObjectOptions{}) == nil {
		t.Error("the answer arrived")
	}
	if before, after := <-found, <-found; before || !after {
		t.Errorf("the object was there before: %v, after: %v", before, after)
	}
}

func TestHeldRequestsOverlapAndGoOnWhenReleased(t *testing.T) {
	f := newFixture(t)
	rule := f.Inject(storeproxy.Fault{Hold: true})
	var readers sync.WaitGroup
	for range 3 {
		readers.Go(func() {
			if got, err := f.get(t.Context(), minio.GetObjectOptions{}); err != nil || !bytes.Equal(got, f.data) {
				t.Errorf("get: %d bytes, %v", len(got), err)
			}
		})
	}
	f.awaitOpen(t, 3)
	rule.Lift()
	readers.Wait()
	f.awaitOpen(t, 0)
	if _, err := f.get(t.Context(), minio.GetObjectOptions{}); err != nil {
		t.Fatal(err)
	}
	if got := storeproxy.Overlap(f.Requests()); got != 3 {
		t.Errorf("overlap %d, want 3", got)
	}
}

func TestAHungRequestEndsWithItsClient(t *testing.T) {
	f := newFixture(t)
	f.Inject(storeproxy.Fault{Hang: true})
	ctx, cancel := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	writer.Go(func() { _ = f.put(ctx, "new", minio.PutObjectOptions{}) })
	f.awaitOpen(t, 1)
	cancel()
	writer.Wait()
	f.awaitOpen(t, 0)
	if keys := f.bucket.Keys(); len(keys) != 1 {
		t.Errorf("the bucket holds %q", keys)
	}
}

func TestAStrictStoreTakesOnlyPlainBodiesWithMD5(t *testing.T) {
	f := newFixture(t)
	f.DemandMD5()
	for want, options := range map[string]minio.PutObjectOptions{
		"":                             {SendContentMd5: true, DisableContentSha256: true},
		storeproxy.MissingMD5.Code:     {DisableContentSha256: true},
		storeproxy.NotImplemented.Code: {SendContentMd5: true},
	} {
		if err := f.put(t.Context(), "new", options); minio.ToErrorResponse(err).Code != want {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestALinkIsNoFasterThanItIsSet(t *testing.T) {
	f := newFixture(t)
	f.SetLink(storeproxy.Link{Latency: 50 * time.Millisecond, BytesPerSecond: 2e6})
	if err := f.put(t.Context(), "object", minio.PutObjectOptions{}); err != nil {
		t.Fatal(err)
	}
	if got, err := f.get(t.Context(), minio.GetObjectOptions{}); err != nil || !bytes.Equal(got, f.data) {
		t.Fatalf("get: %d bytes, %v", len(got), err)
	}
	f.awaitOpen(t, 0)
	for _, r := range f.Requests() {
		if took := r.Ended.Sub(r.Began); took < 145*time.Millisecond {
			t.Errorf("%v took only %v", r, took)
		}
	}
}

func TestAboveAcceptsOnlyWhatExceedsTheRate(t *testing.T) {
	above := storeproxy.Above(2, time.Second)
	var got []bool
	for _, ms := range []int64{0, 100, 200, 999, 1000, 1050, 1100} {
		got = append(got, above(storeproxy.Request{Began: time.UnixMilli(ms)}))
	}
	if want := []bool{false, false, true, true, false, true, false}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
