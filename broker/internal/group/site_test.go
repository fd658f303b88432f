package group

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"testing/synctest"
	"time"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/coordinator"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/meta/metatest"
	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier"
)

const (
	interval       = 5 * time.Second
	putTime        = 30 * time.Millisecond
	sitePartitions = 50
)

var errStoreDown = errors.New("the store is down")

// A site is a whole Coordinator, in virtual time, with its logs and its bucket in memory.
// Broker 1 leads every partition of Topic, and the cluster has the topics a and b.
type site struct {
	*Coordinator
	t failer

	mu       sync.Mutex
	changed  chan struct{}
	etcd     *metatest.Store
	restore  *meta.Restore
	logs     [sitePartitions]memoryLog
	interval time.Duration
	ends     map[meta.PartitionID]meta.LogEnd
	down     bool
	// saves has every call that succeeded, and restored what a restore has left.
	saves    []savedCopies
	restored map[int32]Copy
	reads    int
}

type savedCopies struct {
	revision int64
	copies   map[int32]Copy
}

type memoryLog struct {
	batches   []record.Batch
	committed int64
	lagging   bool // its followers copy nothing
}

func (l *memoryLog) end() int64 {
	if len(l.batches) == 0 {
		return 0
	}
	return l.batches[len(l.batches)-1].NextOffset()
}

// newSite leaves the start to the test.
func newSite(t failer) *site {
	s := &site{t: t, changed: make(chan struct{}), etcd: metatest.New(), interval: interval}
	s.etcd.Start(1, true)
	s.etcd.Start(2, true)
	s.etcd.Create("a", []int32{1}, []int32{1})
	s.etcd.Create("b", []int32{1}, []int32{1})
	s.etcd.Create(Topic, slices.Repeat([][]int32{{1, 2}}, sitePartitions)...)
	return s
}

func (s *site) start() {
	s.Coordinator = Start(Config{
		Settings: config.Groups{Retention: retention, RetentionCheck: checkEvery, CommitTimeout: time.Millisecond},
		Image:    s.image, Terms: s.terms, Archive: s, Logger: slog.New(slog.DiscardHandler),
		UploadInterval: func() time.Duration { return locked(s, func() time.Duration { return s.interval }) },
		RestoredEnds: func(_ context.Context, wanted map[meta.PartitionID]bool) map[meta.PartitionID]meta.LogEnd {
			ends := locked(s, func() map[meta.PartitionID]meta.LogEnd { return maps.Clone(s.ends) })
			maps.DeleteFunc(ends, func(id meta.PartitionID, _ meta.LogEnd) bool { return !wanted[id] })
			return ends
		},
	})
	synctest.Wait()
}

func locked[T any](s *site, read func() T) T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return read()
}

// do changes the site, and lets the coordinator take that in.
func (s *site) do(change func()) {
	s.mu.Lock()
	change()
	close(s.changed)
	s.changed = make(chan struct{})
	s.mu.Unlock()
	synctest.Wait()
}

func (s *site) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (s *site) image() *meta.Image {
	im := locked(s, func() meta.Image { return *s.etcd.Image })
	im.Restore = s.restore
	return &im
}

// elect gives a partition to each of the brokers in turn. Its log keeps what is committed.
func (s *site) elect(partition int32, brokers ...int32) {
	s.do(func() {
		for _, id := range brokers {
			im := s.etcd.Image
			s.etcd.Elect(Topic, partition, im.Broker(id).Member(), im.Broker(1).Member(), im.Broker(2).Member())
		}
		l := &s.logs[partition]
		l.batches = slices.DeleteFunc(l.batches, func(b record.Batch) bool { return b.NextOffset() > l.committed })
	})
}

// lag stops a partition's followers, or lets them catch up.
func (s *site) lag(partition int32, lagging bool) {
	s.do(func() {
		l := &s.logs[partition]
		if l.lagging = lagging; !lagging {
			l.committed = l.end()
		}
	})
}

type siteTerm struct {
	*site
	partition, epoch int32
}

func (s *site) terms() (map[int32]coordinator.Log, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	terms := map[int32]coordinator.Log{}
	for i, p := range s.etcd.Image.Topic(Topic).Partitions {
		if p.Leader.ID == 1 {
			terms[int32(i)] = siteTerm{s, int32(i), p.Epoch}
		}
	}
	return terms, s.changed
}

func (t siteTerm) Epoch() int32 { return t.epoch }

func (t siteTerm) Scan(_ context.Context, visit func(record.Batch) error) (int64, error) {
	l := locked(t.site, func() memoryLog { return t.logs[t.partition] })
	for _, b := range l.batches {
		if err := visit(b); err != nil {
			return 0, err
		}
	}
	return l.end(), nil
}

func (t siteTerm) Append(b record.Batch, _ *tier.Guard) (committed bool, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	l := &t.logs[t.partition]
	b.Assign(l.end(), t.epoch)
	if l.batches = append(l.batches, b); !l.lagging {
		l.committed = l.end()
	}
	return !l.lagging, nil
}

func (t siteTerm) AppendMarker(m record.Marker) (int64, bool, error) {
	b := m.Batch(time.Now())
	committed, err := t.Append(b, nil)
	return b.NextOffset(), committed, err
}

func (t siteTerm) Await(ctx context.Context, end int64) error {
	for {
		t.mu.Lock()
		committed, changed := t.logs[t.partition].committed, t.changed
		t.mu.Unlock()
		if committed >= end {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *site) Save(_ context.Context, _ meta.TopicID, revision int64, copies map[int32]Copy) error {
	time.Sleep(putTime)
	return locked(s, func() error {
		if s.down {
			return errStoreDown
		}
		s.saves = append(s.saves, savedCopies{revision, copies})
		return nil
	})
}

func (s *site) Restored(_ context.Context, _ meta.TopicID, partition int32) (Copy, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reads++; s.down {
		return Copy{}, errStoreDown
	}
	return s.restored[partition], nil
}

func home(id string) int32 { return coordinator.PartitionOf(id, sitePartitions) }

func (s *site) offset(topic string, index int32, offset int64) Offset {
	return Offset{Partition: Partition{topic, index}, TopicID: s.image().Topic(topic).ID, Offset: offset, Committed: Default}
}

// send commits an offset for partition 0 of a topic. The log gets it even if the answer is an error.
func (s *site) send(who Commit, topic string, offset int64) error {
	who.Offsets = []Offset{s.offset(topic, 0, offset)}
	return s.Commit(context.Background(), who)
}

func (s *site) commit(id, topic string, offset int64) {
	s.t.Helper()
	expect(s.t, "a commit", s.send(outsider(id), topic, offset), nil)
}

// inBucket returns a group's offsets in the last copy of its partition, as "a=1 b=2".
func (s *site) inBucket(id string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var last Copy
	for _, save := range s.saves {
		if c, ok := save.copies[home(id)]; ok {
			last = c
		}
	}
	var offsets []Offset
	expect(s.t, "reading a copy", last.Each(func(of string, o Offset) error {
		if of == id {
			offsets = append(offsets, o)
		}
		return nil
	}), nil)
	return show(offsets)
}

// served is inBucket for what a client is told.
func (s *site) served(id string) string {
	offsets, err := s.Fetch(context.Background(), Fetch{Group: id, MemberEpoch: -1, All: true})
	if err != nil {
		return err.Error()
	}
	return show(offsets)
}

func show(offsets []Offset) (text string) {
	slices.SortFunc(offsets, func(a, b Offset) int { return a.compare(b.Partition) })
	for i, o := range offsets {
		if i > 0 {
			text += " "
		}
		text += fmt.Sprint(o.Topic, "=", o.Offset)
	}
	return text
}

func (s *site) saveCount() int { return locked(s, func() int { return len(s.saves) }) }

func same[T comparable](t failer, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
