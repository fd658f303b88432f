package coordinator

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier"
)

const (
	lifetime      = time.Minute
	commitTimeout = 5 * time.Second
)

// table is a machine of keys and values, all of which go a lifetime after the load.
type table struct {
	values  map[string]string
	expires time.Time
}

func (m *table) Apply(r Record) error {
	switch {
	case len(r.Key) == 0:
		return errors.New("no key")
	case r.Value == nil:
		delete(m.values, string(r.Key))
	default:
		m.values[string(r.Key)] = string(r.Value)
	}
	return nil
}

func (m *table) Resume(now time.Time) { m.expires = now.Add(lifetime) }

func (m *table) Deadline() time.Time {
	if len(m.values) == 0 {
		return time.Time{}
	}
	return m.expires
}

func (m *table) Expire(s *Step) {
	for key := range m.values {
		s.Write(Record{Key: []byte(key)})
		return
	}
}

// slowLog is a log whose followers move only when the test says so.
type slowLog struct {
	mu             sync.Mutex
	batches        []record.Batch
	end, committed int64
	refusal        error
	appends        int
	moved          chan struct{}
}

func (l *slowLog) change(do func()) {
	l.mu.Lock()
	do()
	close(l.moved)
	l.moved = make(chan struct{})
	l.mu.Unlock()
	synctest.Wait()
}

func (l *slowLog) commit() { l.change(func() { l.committed = l.end }) }

type term struct {
	*slowLog
	epoch int
}

func (l *slowLog) Scan(_ context.Context, visit func(record.Batch) error) (int64, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, b := range l.batches {
		if err := visit(b); err != nil {
			return 0, err
		}
	}
	return l.end, nil
}

func (l *slowLog) Epoch() int32 { return 7 }

func (l *slowLog) AppendMarker(m record.Marker) (int64, bool, error) {
	b := m.Batch(time.Now())
	committed, err := l.Append(b, nil)
	return b.NextOffset(), committed, err
}

func (l *slowLog) Append(b record.Batch, _ *tier.Guard) (bool, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.appends++; l.refusal == nil {
		b.Assign(l.end, 0)
		l.batches, l.end = append(l.batches, b), b.NextOffset()
	}
	return false, l.refusal
}

func (l *slowLog) Await(ctx context.Context, end int64) error {
	for {
		l.mu.Lock()
		committed, moved := l.committed, l.moved
		l.mu.Unlock()
		if committed >= end {
			return nil
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// rig is a runtime that leads partition 0.
type rig struct {
	*Runtime[*table]
	*slowLog
	t     *testing.T
	terms map[int32]Log
}

func inRig(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, slowLog: &slowLog{moved: make(chan struct{})}}
		r.terms = map[int32]Log{0: term{r.slowLog, 0}}
		r.Runtime = Start(Config[*table]{
			New: func(int32) *table { return &table{values: map[string]string{}} },
			Terms: func() (map[int32]Log, <-chan struct{}) {
				r.mu.Lock()
				defer r.mu.Unlock()
				return maps.Clone(r.terms), r.moved
			},
			Codec: record.Zstd, CommitTimeout: commitTimeout, Logger: slog.New(slog.DiscardHandler),
		})
		defer r.Close()
		test(r)
	})
}

// request is one that is under way.
type request struct {
	t    *testing.T
	done chan answer[string]
}

func (r *rig) ask(handle func(*table, *Step, *Reply[string])) request {
	q := request{r.t, make(chan answer[string], 1)}
	go func() {
		value, err := Ask(r.t.Context(), r.Runtime, 0, handle)
		q.done <- answer[string]{value, verdict{err: err}}
	}()
	synctest.Wait()
	return q
}

func (r *rig) put(key, value string) request {
	return r.ask(func(_ *table, s *Step, reply *Reply[string]) {
		reply.Send(s, "stored", nil)
		s.Write(Record{Key: []byte(key), Value: []byte(value)})
	})
}

func (r *rig) get(key string) request {
	return r.ask(func(m *table, s *Step, reply *Reply[string]) { reply.Send(s, m.values[key], nil) })
}

func (q request) waits() {
	q.t.Helper()
	if len(q.done) > 0 {
		q.t.Fatalf("answered too soon, with %+v", <-q.done)
	}
}

func (q request) gets(value string, err error) {
	q.t.Helper()
	if a := <-q.done; a.value != value || !errors.Is(a.err, err) {
		q.t.Fatalf("got %q, %v; want %q, %v", a.value, a.err, value, err)
	}
}

func TestNoAnswerShowsWhatIsNotCommitted(t *testing.T) {
	inRig(t, func(r *rig) {
		write, read := r.put("k", "v"), r.get("k")
		write.waits()
		read.waits()
		r.commit()
		write.gets("stored", nil)
		read.gets("v", nil)
	})
}

func TestANewTermServesItsWholeLogOnceThatIsCommitted(t *testing.T) {
	inRig(t, func(r *rig) {
		r.put("k", "v").gets("", kerr.CoordinatorNotAvailable)
		r.change(func() { r.terms[0] = term{r.slowLog, 1} })
		read := r.get("k")
		read.waits()
		r.commit()
		read.gets("v", nil)
	})
}

func TestARefusedWriteChangesNothingAndFailsItsReplies(t *testing.T) {
	for refusal, want := range map[error]error{
		kerr.NotEnoughReplicas:     kerr.CoordinatorNotAvailable,
		kerr.NotLeaderForPartition: kerr.NotCoordinator,
		kerr.KafkaStorageError:     kerr.NotCoordinator,
		kerr.RecordListTooLarge:    kerr.MessageTooLarge,
	} {
		inRig(t, func(r *rig) {
			r.change(func() { r.refusal = refusal })
			r.put("k", "v").gets("", want)
			r.get("k").gets("", nil)
		})
	}
}

func TestAKeptReplyWaitsForTheStepThatAnswersIt(t *testing.T) {
	inRig(t, func(r *rig) {
		var kept *Reply[string]
		first := r.ask(func(_ *table, _ *Step, reply *Reply[string]) { kept = reply })
		time.Sleep(2 * commitTimeout)
		r.ask(func(_ *table, s *Step, reply *Reply[string]) {
			s.Write(Record{Key: []byte("k"), Value: []byte{}})
			kept.Send(s, "at last", nil)
			kept.Send(s, "again", nil)
			reply.Send(s, "", nil)
		})
		first.waits()
		r.commit()
		first.gets("at last", nil)
	})
}

func TestLosingLeadershipFailsThoseWhoWait(t *testing.T) {
	inRig(t, func(r *rig) {
		waiting := r.ask(func(*table, *Step, *Reply[string]) {})
		r.change(func() { clear(r.terms) })
		waiting.gets("", kerr.NotCoordinator)
		r.get("k").gets("", kerr.NotCoordinator)
	})
}

func TestTimersOutlastRefusedWrites(t *testing.T) {
	inRig(t, func(r *rig) {
		r.put("a", "1")
		r.put("b", "2")
		r.commit()
		r.change(func() { r.refusal = kerr.NotEnoughReplicas })
		time.Sleep(2*lifetime + retryDelay/2)
		var before int
		r.change(func() { before = r.appends })
		r.get("a").gets("1", nil)
		r.change(func() {
			if r.appends != before {
				r.t.Error("a request cut the timer's rest short")
			}
		})

		r.change(func() { r.refusal = nil })
		time.Sleep(2 * retryDelay)
		r.commit()
		r.get("a").gets("", nil)
		r.get("b").gets("", nil)
	})
}

func TestALogThatMakesNoSenseIsNeverServed(t *testing.T) {
	inRig(t, func(r *rig) {
		r.change(func() {
			r.batches = append(r.batches, record.Build(record.None, nil, record.Record{}))
			r.terms[0] = term{r.slowLog, 1}
		})
		r.get("k").gets("", kerr.CoordinatorLoadInProgress)

		r.change(func() { r.batches = nil })
		time.Sleep(retryDelay)
		r.get("k").gets("", nil)
	})
}

// decide writes a record whose sequel writes another, and reports each run of that.
func (r *rig) decide() <-chan int32 {
	ran := make(chan int32, 2)
	r.ask(func(_ *table, s *Step, reply *Reply[string]) {
		reply.Send(s, "", nil)
		s.Write(Record{Key: []byte("k"), Value: []byte("decided")})
		s.Then(func(_ context.Context, epoch int32) func(*Step) {
			ran <- epoch
			return func(s *Step) { s.Write(Record{Key: []byte("k"), Value: []byte("complete")}) }
		})
	})
	return ran
}

func TestASequelWaitsForItsStepAndOutlastsRefusedWrites(t *testing.T) {
	inRig(t, func(r *rig) {
		ran := r.decide()
		if time.Sleep(3 * commitTimeout); len(ran) > 0 {
			t.Fatal("it ran before its step was committed")
		}
		r.change(func() { r.refusal = kerr.NotEnoughReplicas })
		r.commit()
		time.Sleep(time.Second)
		r.get("k").gets("decided", nil)

		r.change(func() { r.refusal = nil })
		time.Sleep(time.Second)
		r.commit()
		r.get("k").gets("complete", nil)
		if len(ran) != 1 || <-ran != 7 {
			t.Fatal("it did not run once, in the term's epoch")
		}
	})
}

func TestASequelNeverFollowsARefusalOrItsTerm(t *testing.T) {
	inRig(t, func(r *rig) {
		r.change(func() { r.refusal = kerr.NotEnoughReplicas })
		refused := r.decide()
		r.change(func() { r.refusal = nil })
		deposed := r.decide()
		r.change(func() { r.terms[0] = term{r.slowLog, 1} })
		r.commit()
		if time.Sleep(time.Second); len(refused)+len(deposed) > 0 {
			t.Fatal("a sequel ran")
		}
	})
}
