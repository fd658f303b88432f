package fetch

import (
	"bytes"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/meta/metatest"
	"github.com/firn/firn/broker/internal/replica"
	"github.com/firn/firn/protocol"
	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier"
)

const (
	topic   = "orders"
	maxWait = 500 * time.Millisecond
)

var topicID = meta.TopicID{1}

// fakePartition has one batch at each offset, whose bytes all equal that offset. It can be made
// cold or faulty, and counts reads, watchers and spans.
type fakePartition struct {
	spans *atomic.Int64

	mu         sync.Mutex
	batches    [][]byte
	start      int64
	segmentEnd int64 // if positive, a read from below stops here
	cold       bool
	eager      bool
	elsewhere  *int32
	diverging  *replica.EpochEnd
	err        error
	reads      int
	last       replica.Read
	watchers   map[tier.Watcher]bool
}

func (p *fakePartition) Read(r replica.Read) (replica.Fetched, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reads++
	p.last = r
	end := int64(len(p.batches))
	if p.err != nil {
		return replica.Fetched{}, p.err
	}
	if r.Offset < p.start || r.Offset > end {
		return replica.Fetched{}, fmt.Errorf("offset %d: %w", r.Offset, kerr.OffsetOutOfRange)
	}
	next, size := r.Offset, 0
	for !p.cold && next < end && (next != p.segmentEnd || size == 0) {
		if size += len(p.batches[next]); size > r.MaxBytes && (next > r.Offset || !r.AtLeastOne) {
			break
		}
		next++
	}
	p.spans.Add(1)
	span := record.MemorySpan(p.batches[r.Offset:next], func() { p.spans.Add(-1) })
	return replica.Fetched{
		Records: span, LogStart: p.start, Stable: end, HighWatermark: end,
		Diverging: p.diverging, Elsewhere: p.elsewhere, More: next < end, Eager: p.eager,
	}, nil
}

func (p *fakePartition) Watch(w tier.Watcher, _ replica.Reader) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watchers[w] = true
}

func (p *fakePartition) Unwatch(w tier.Watcher) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.watchers, w)
}

func (p *fakePartition) change(apply func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	apply()
	for w := range p.watchers {
		w.Wake()
	}
}

func (p *fakePartition) add(sizes ...int) {
	p.change(func() {
		for _, size := range sizes {
			p.batches = append(p.batches, bytes.Repeat([]byte{byte(len(p.batches))}, size))
		}
	})
}

// rig is a Fetcher over one topic of fake partitions.
type rig struct {
	*Fetcher
	t     *testing.T
	parts []*fakePartition
	spans atomic.Int64

	store  *metatest.Store // knows the topic
	caller Caller          // of every fetch
}

var roomy = Config{MaxBytes: 1 << 20, SessionSlots: 10, SessionPartitions: 10_000}

// run calls test in a bubble of fake time, and then checks that no span or watcher is left.
func run(t *testing.T, cfg Config, partitions int, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, cfg, partitions)
		test(t, r)
		r.Close()
		equal(t, "spans held at the end", r.spans.Load(), 0)
		equal(t, "watchers at the end", r.watchers(), 0)
	})
}

func newRig(t *testing.T, cfg Config, partitions int) *rig {
	r := &rig{t: t, store: metatest.New()}
	r.store.Start(1, true)
	r.commit(r.store.Image.CreateTopic(topicID, topic, [][]int32{{1}}, nil))
	for range partitions {
		r.parts = append(r.parts, r.newPartition())
	}
	r.Fetcher = New(cfg, r)
	return r
}

func (r *rig) commit(c meta.Change, err error) {
	r.t.Helper()
	if err != nil || !r.store.Commit(c) {
		r.t.Fatalf("the change was not made: %v", err)
	}
}

func (r *rig) Image() *meta.Image { return r.store.Image }

func (r *rig) newPartition() *fakePartition {
	return &fakePartition{spans: &r.spans, watchers: make(map[tier.Watcher]bool)}
}

func (r *rig) Partition(name string, index int32) (*fakePartition, error) {
	if name != topic || int(index) >= len(r.parts) {
		return nil, kerr.UnknownTopicOrPartition
	}
	return r.parts[index], nil
}

func (r *rig) PartitionByID(id meta.TopicID, index int32) (*fakePartition, error) {
	if id != topicID {
		return nil, kerr.UnknownTopicID
	}
	return r.Partition(topic, index)
}

func (r *rig) watchers() (n int) {
	for _, p := range r.parts {
		n += len(p.watchers)
	}
	return n
}

// takeReads counts the reads since it was last called.
func (r *rig) takeReads() (n int) {
	for _, p := range r.parts {
		p.mu.Lock()
		n, p.reads = n+p.reads, 0
		p.mu.Unlock()
	}
	return n
}

// at is a position to fetch from.
type at struct {
	index  int32
	offset int64
}

func fromStart(partitions int) []at {
	positions := make([]at, partitions)
	for i := range positions {
		positions[i].index = int32(i)
	}
	return positions
}

// request asks by topic name, outside any session, for one byte within maxWait.
func request(positions ...at) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.MinBytes, req.MaxWaitMillis = 12, 1, int32(maxWait.Milliseconds())
	req.Topics = []kmsg.FetchRequestTopic{{Topic: topic}}
	for _, pos := range positions {
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = pos.index, pos.offset, 1000
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, p)
	}
	return req
}

func inSession(id, epoch int32, positions ...at) *kmsg.FetchRequest {
	req := request(positions...)
	req.SessionID, req.SessionEpoch = id, epoch
	return req
}

func byID(req *kmsg.FetchRequest, id meta.TopicID) *kmsg.FetchRequest {
	req.Version, req.Topics[0].Topic, req.Topics[0].TopicID = 13, "", id
	return req
}

// reply is a response, released, with the fake time that it took.
type reply struct {
	*protocol.FetchResponse
	parts  []protocol.FetchPartition
	waited time.Duration
}

// String lists the partitions as index:bytes, or as index!code.
func (r reply) String() string {
	var words []string
	for _, p := range r.parts {
		if p.ErrorCode != 0 {
			words = append(words, fmt.Sprintf("%d!%s", p.Index, kerr.TypedErrorForCode(p.ErrorCode).Message))
		} else {
			words = append(words, fmt.Sprintf("%d:%d", p.Index, p.Records.Len()))
		}
	}
	return fmt.Sprint(words)
}

func (r *rig) fetch(req *kmsg.FetchRequest) reply {
	start := time.Now()
	rep := reply{FetchResponse: r.Fetch(r.t.Context(), req, r.caller)}
	rep.waited = time.Since(start)
	for _, t := range rep.Topics {
		rep.parts = append(rep.parts, t.Partitions...)
	}
	rep.Release()
	return rep
}

// start returns once the fetch is waiting or done.
func (r *rig) start(req *kmsg.FetchRequest) <-chan reply {
	done := make(chan reply, 1)
	go func() { done <- r.fetch(req) }()
	synctest.Wait()
	return done
}

func (r *rig) open(positions ...at) int32 {
	req := inSession(0, epochOpen, positions...)
	req.MaxWaitMillis = 0
	return r.fetch(req).SessionID
}

func expect(t *testing.T, got reply, want string, waited time.Duration) {
	t.Helper()
	if got.ErrorCode != 0 || got.String() != want || got.waited != waited {
		t.Fatalf("got %v with code %d after %v, want %v after %v", got, got.ErrorCode, got.waited, want, waited)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
