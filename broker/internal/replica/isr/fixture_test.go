package isr

import (
	"slices"
	"testing"
	"time"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/meta/metatest"
	"github.com/firn/firn/tier"
)

const maxLag = 10 * time.Second

// leader is broker 1 leading a partition on brokers 1 to 3. Its log is only offsets.
type leader struct {
	*Tracker
	etcd   *metatest.Store
	minISR int
	log    tier.Offsets
	now    time.Time
}

func newLeader(minISR int) *leader {
	l := &leader{etcd: metatest.New(), minISR: minISR, now: time.Unix(1e9, 0)}
	for id := range int32(3) {
		l.etcd.Start(id+1, false)
	}
	l.etcd.Create("orders", []int32{1, 2, 3})
	l.Tracker = New(l.viewOf(l.etcd.Image), maxLag, l.now)
	return l
}

func (l *leader) topic() *meta.Topic     { return l.etcd.Image.Topic("orders") }
func (l *leader) state() *meta.Partition { return l.topic().Partitions[0] }

func (l *leader) viewOf(im *meta.Image) View {
	return View{State: im.Topic("orders").Partitions[0], Brokers: im.Brokers(), MinISR: l.minISR}
}

func (l *leader) see(im *meta.Image) {
	l.Update(l.viewOf(im), l.now)
	l.advance()
}

func (l *leader) advance() {
	l.log.HighWatermark = max(l.log.HighWatermark, min(l.log.End, l.Replicas().End))
}

func (l *leader) append(n int64) {
	l.log.End += n
	l.advance()
}

func (l *leader) process(id int32) Process { return Process{id, l.etcd.Image.Broker(id).Start} }

func (l *leader) fetch(by Process, end int64) error {
	defer l.advance()
	return l.Fetched(by, Position{End: end, LocalStart: unknown}, l.log.End, l.now)
}

func (l *leader) wait(d time.Duration) {
	l.now = l.now.Add(d)
	l.Tick(l.log.End, l.now)
	l.advance()
}

func (l *leader) propose() *meta.ISRChange {
	return l.Propose(meta.PartitionID{Topic: l.topic().ID}, l.log, l.now)
}

// commit does to c what the cluster would.
func (l *leader) commit(c *meta.ISRChange) {
	if tr, ok := l.etcd.Image.ChangeISR(l.etcd.Image.Broker(1), *c); ok {
		l.etcd.Transit(tr)
	}
}

// drop does what the controller would to a broker that it takes for dead.
func (l *leader) drop(id int32) {
	tr := l.topic().Transition(0)
	i := slices.IndexFunc(tr.ISR, func(m meta.Member) bool { return m.ID == id })
	if i < 0 {
		return
	}
	if len(tr.ISR) <= l.minISR {
		tr.Electable = append(slices.Clone(tr.Electable), tr.ISR[i])
	}
	tr.ISR = slices.Delete(slices.Clone(tr.ISR), i, i+1)
	l.etcd.Transit(tr)
}

// change proposes, commits and sees whatever is due.
func (l *leader) change() {
	if c := l.propose(); c != nil {
		l.commit(c)
		l.see(l.etcd.Image)
		l.Settle(c)
	}
}

func (l *leader) expect(t *testing.T, highWatermark int64, isr ...int32) {
	t.Helper()
	if got := ids(l.state().ISR); l.log.HighWatermark != highWatermark || !slices.Equal(got, isr) {
		t.Fatalf("the high watermark is %d and the ISR %v, want %d and %v", l.log.HighWatermark, got, highWatermark, isr)
	}
}

func ids(members []meta.Member) (ids []int32) {
	for _, m := range members {
		ids = append(ids, m.ID)
	}
	slices.Sort(ids)
	return ids
}

// hear has followers fetch at an offset.
func (l *leader) hear(t *testing.T, end int64, followers ...int32) {
	t.Helper()
	for _, id := range followers {
		if err := l.fetch(l.process(id), end); err != nil {
			t.Fatal(err)
		}
	}
}
