package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

const (
	coldTarget   = 300 // MB/s
	coldSegments = 4   // so that the consumer crosses segment ends

	// The limit downloads the same objects in ranges.
	parallelGets = 16
	getBytes     = 8 * mib
)

// cold has no entry for Kafka, which ships no back end for an object store.
func (b *bench) cold(t *scope) {
	const name, topic = "Cold consume", "cold"
	f := b.startFirn(t)
	f.proxy.SetLink(storeproxy.Link{}) // the uploads are not measured
	f.CreateTopic(topic, 1, harness.Settings{"segment.bytes": strconv.FormatInt(b.topicBytes/coldSegments+mib, 10)})
	l, batches := filled(t, f.Addr, topic, b.topicBytes)
	f.MakeCold(topic)
	f.proxy.SetLink(storeproxy.S3Like())

	firn, limit := f.contestant(), &contestant{name: "Limit"}
	entries := []*entry{
		{load: name, server: firn, turn: func(t *scope) sample {
			f.Restart() // which empties the cache
			f.Offsets(topic, harness.Latest)
			return b.coldTurn(t, f, l, batches)
		}},
		{load: name, server: limit, turn: func(t *scope) sample {
			d := newDownload(t, f, topic)
			return b.timed(t, limit, func() (int64, error) { return d.run(harness.Context(t)) })
		}},
	}
	b.alternate(t, entries)
	b.report.rates(name, entries)
	b.report.wantRate(entries[0], coldTarget)
}

// coldTurn has one fetch in flight, as a real consumer does: all reading ahead
// is the broker's.
func (b *bench) coldTurn(t *scope, f tiered, l load, batches int64) sample {
	f.proxy.Forget()
	w := dial(t, f.Addr)
	s := b.timed(t, f.contestant(), func() (int64, error) { return l.bytes(batches), l.consume(w, batches, 1) })

	// The ranges asked for count, since a request's record may close after its last byte is read.
	var downloaded int64
	for _, r := range f.proxy.Requests(segmentGets(l.topic)) {
		downloaded += r.To - r.From
	}
	if downloaded < s.bytes {
		t.Fatalf("the read was not cold: of its %d bytes, only %d came from the store", s.bytes, downloaded)
	}
	return s
}

func segmentGets(topic string) storeproxy.Match {
	return storeproxy.All(storeproxy.Ops(storeproxy.Get), segmentKeys(topic))
}

// segmentKeys matches the objects that hold the records of topics whose names start with prefix.
func segmentKeys(prefix string) storeproxy.Match {
	return storeproxy.Key(`/topics/` + prefix + `.*\.log$`)
}

// A download reads a topic's segments from the store, over the broker's link, and
// does nothing with them.
type download struct {
	client *minio.Core
	bucket string
	ranges []objectRange
}

type objectRange struct {
	key      string
	from, to int64 // to is exclusive
}

func newDownload(t *scope, f tiered, topic string) download {
	transport := &http.Transport{MaxIdleConnsPerHost: parallelGets}
	t.Cleanup(transport.CloseIdleConnections)
	client, err := minio.NewCore(strings.TrimPrefix(f.proxy.URL, "http://"), &minio.Options{
		Creds: credentials.NewStaticV4(harness.AccessKey, harness.SecretKey, ""), Region: harness.Region, Transport: transport,
	})
	t.must("make a client for the store", err)
	d := download{client: client, bucket: f.bucket.Name}
	for _, key := range f.bucket.Segments(topic, 0) {
		object, err := client.StatObject(harness.Context(t), d.bucket, key, minio.StatObjectOptions{})
		t.must("find the size of "+key, err)
		for from := int64(0); from < object.Size; from += getBytes {
			d.ranges = append(d.ranges, objectRange{key, from, min(from+getBytes, object.Size)})
		}
	}
	return d
}

func (d download) run(ctx context.Context) (int64, error) {
	var total atomic.Int64
	gets, ctx := errgroup.WithContext(ctx)
	gets.SetLimit(parallelGets)
	for _, r := range d.ranges {
		gets.Go(func() error {
			total.Add(r.to - r.from)
			return d.get(ctx, r)
		})
	}
	err := gets.Wait()
	return total.Load(), err
}

func (d download) get(ctx context.Context, r objectRange) error {
	var opts minio.GetObjectOptions
	if err := opts.SetRange(r.from, r.to-1); err != nil {
		return err
	}
	body, _, _, err := d.client.GetObject(ctx, d.bucket, r.key, opts)
	if err != nil {
		return err
	}
	defer body.Close()
	// Left to itself, io.Discard would read 8 KiB at a time.
	n, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, body, make([]byte, readWindow))
	if err == nil && n != r.to-r.from {
		err = fmt.Errorf("bytes %d to %d of %s came as %d bytes", r.from, r.to, r.key, n)
	}
	return err
}
