package txn

import (
	"context"
	"errors"
	"time"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/coordinator"
	"github.com/firn/firn/protocol/record"
)

const (
	id       = "orders"
	timeout  = time.Minute
	idExpiry = time.Hour
)

var (
	errRefusedWrite = errors.New("the log refuses the write")
	a0, b0          = Partition{"a", 0}, Partition{"b", 0}
)

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// sent is a marker that has reached a partition.
type sent struct {
	record.Marker
	to Partition
}

// A rig runs a machine as the runtime does, with a slice for its log and a clock of its
// own. Sequels wait until the test runs them.
type rig struct {
	*machine
	t       failer
	now     time.Time
	log     []coordinator.Record
	epoch   int32
	sequels []coordinator.Sequel
	markers []sent
	lastID  int64
	// refusal is the fate of the steps that write, and noIDs stops the supply of producer ids.
	refusal error
	noIDs   bool
}

func newRig(t failer) *rig {
	r := &rig{t: t, now: time.UnixMilli(1_800_000_000_000)}
	r.failOver()
	return r
}

// failOver loads the log into a new machine.
func (r *rig) failOver() {
	r.epoch, r.sequels = r.epoch+1, nil
	r.machine = newMachine(&shared{
		Transactions: config.Transactions{IDExpiry: idExpiry},
		producerID: func() (int64, bool) {
			r.lastID++
			return r.lastID, !r.noIDs
		},
		deliver: func(_ context.Context, m record.Marker, to []Partition) bool {
			for _, p := range to {
				r.markers = append(r.markers, sent{m, p})
			}
			return true
		},
	})
	for _, record := range r.log {
		expect(r.t, "a load", r.Apply(record), nil)
	}
	r.Resume(r.now)
}

func (r *rig) step(handle func(*coordinator.Step)) (refusal error) {
	s := &coordinator.Step{Now: r.now}
	if handle(s); len(s.Records()) > 0 {
		refusal = r.refusal
	}
	if expect(r.t, "applying a step", s.Finish(r.machine, refusal), nil); refusal == nil {
		if r.log = append(r.log, s.Records()...); s.Sequel() != nil {
			r.sequels = append(r.sequels, s.Sequel())
		}
	}
	return refusal
}

// do returns what a client would be told at once.
func do[T any](r *rig, handle func(*coordinator.Step) (T, error)) (value T, err error) {
	if refusal := r.step(func(s *coordinator.Step) { value, err = handle(s) }); refusal != nil {
		return value, refusal
	}
	return value, err
}

// complete runs the sequels, as far as their writes are taken.
func (r *rig) complete() {
	for len(r.sequels) > 0 && r.step(r.sequels[0](context.Background(), r.epoch)) == nil {
		r.sequels = r.sequels[1:]
	}
}

// pass lets time go by, and stops short at a write that is refused.
func (r *rig) pass(d time.Duration) {
	end := r.now.Add(d)
	for due := r.Deadline(); !due.IsZero() && !due.After(end); due = r.Deadline() {
		if due.After(r.now) {
			r.now = due
		}
		if r.step(r.Expire) != nil {
			break
		}
	}
	r.now = end
}

func (r *rig) tryInit(current Producer) (Producer, error) {
	return do(r, func(s *coordinator.Step) (Producer, error) {
		return r.init(s, Init{ID: id, TimeoutMillis: int32(timeout.Milliseconds()), Current: current})
	})
}

func (r *rig) tryAdd(p Producer, partitions ...Partition) error {
	_, err := do(r, func(s *coordinator.Step) ([]Partition, error) {
		return r.add(s, Addition{ID: id, Producer: p, Partitions: partitions})
	})
	return err
}

func (r *rig) tryEnd(p Producer, commit, bump bool) (Producer, error) {
	return do(r, func(s *coordinator.Step) (Producer, error) {
		return r.end(s, End{ID: id, Producer: p, Commit: commit, Bump: bump})
	})
}

// begin returns a new producer with a transaction open in a0, at the given epoch.
func (r *rig) begin(epoch int16) Producer {
	r.t.Helper()
	p, err := r.tryInit(Nobody)
	expect(r.t, "an init", err, nil)
	p.Epoch, r.entries[id].Epoch = epoch, epoch
	expect(r.t, "an addition", r.tryAdd(p, a0), nil)
	return p
}

func expect(t failer, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func equal[T comparable](t failer, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}
