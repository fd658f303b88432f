package coordinator

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier"
)

// Log is a partition in one term of this broker's leadership. Two Logs are equal
// if they stand for the same term, and every call fails once that is over.
type Log interface {
	// Epoch is the term's leader epoch.
	Epoch() int32
	// Scan visits every batch, committed or not, and returns the log's end.
	Scan(ctx context.Context, visit func(record.Batch) error) (end int64, err error)
	// Append gives the batch its offsets, in place, and reports whether the high
	// watermark has passed it already. After an error the log lacks it. The guard
	// may be nil.
	Append(record.Batch, *tier.Guard) (committed bool, err error)
	// AppendMarker is Append for a marker, and returns the log's end.
	AppendMarker(record.Marker) (end int64, committed bool, err error)
	// Await returns once the high watermark has reached end.
	Await(ctx context.Context, end int64) error
}

// Config says what a Runtime runs.
type Config[M Machine] struct {
	// Topic is the internal topic's name, for the log.
	Topic string
	// Terms returns the topic's partitions that this broker leads, and a channel
	// that is closed when they may have changed.
	Terms func() (map[int32]Log, <-chan struct{})
	// New returns an empty machine.
	New func(partition int32) M
	// Prime, if set, ends each load, and writes what the machine must have before it
	// serves. After an error the load begins again.
	Prime func(context.Context, Load[M]) error
	// Loaded, if set, is called once a partition has a View.
	Loaded func(partition int32)
	// Codec compresses what is written.
	Codec record.Codec
	// CommitTimeout bounds an answer's wait for the high watermark.
	CommitTimeout time.Duration
	Logger        *slog.Logger
}

// A Load is a machine that has applied its whole log, and has served nobody yet.
type Load[M Machine] struct {
	Partition int32
	Machine   M
	// Blank is set if nothing was ever written to the log.
	Blank bool
	// Write appends one batch and applies it. Every answer will wait for it to be committed.
	Write func([]Record) error
}

// Runtime holds the machines of the partitions that this broker leads. It is safe
// for concurrent use.
type Runtime[M Machine] struct {
	cfg     Config[M]
	shards  atomic.Pointer[map[int32]*shard[M]] // the map never changes
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// Start follows the topic's leadership until Close.
func Start[M Machine](cfg Config[M]) *Runtime[M] {
	ctx, cancel := context.WithCancel(context.Background())
	r := &Runtime[M]{cfg: cfg, cancel: cancel}
	r.shards.Store(&map[int32]*shard[M]{})
	changed := r.follow(ctx)
	r.running.Go(func() {
		for {
			select {
			case <-changed:
				changed = r.follow(ctx)
			case <-ctx.Done():
				return
			}
		}
	})
	return r
}

// follow makes the shards match the terms.
func (r *Runtime[M]) follow(ctx context.Context) (changed <-chan struct{}) {
	terms, changed := r.cfg.Terms()
	last, next := *r.shards.Load(), make(map[int32]*shard[M], len(terms))
	for partition, s := range last {
		if terms[partition] == s.log {
			next[partition] = s
		} else {
			s.resign()
		}
	}
	for partition, log := range terms {
		if next[partition] == nil {
			next[partition] = newShard(ctx, &r.cfg, partition, log)
		}
	}
	r.shards.Store(&next)
	for partition, s := range next {
		if last[partition] != s {
			r.running.Go(s.run)
		}
	}
	return changed
}

// Close drops every machine, and fails the requests that wait.
func (r *Runtime[M]) Close() {
	r.cancel()
	r.running.Wait()
}

// Partitions lists, in order, those that are loaded or loading here.
func (r *Runtime[M]) Partitions() []int32 { return slices.Sorted(maps.Keys(*r.shards.Load())) }

// Visit shows each loaded machine to look, without waiting for anything to be
// committed. Look may move a machine's deadline, and change nothing that is stored.
func (r *Runtime[M]) Visit(look func(M)) {
	for _, s := range *r.shards.Load() {
		select {
		case <-s.loaded:
			_, _ = s.serve(s.ctx, func(m M, _ *Step) { look(m) }) // It fails only if the term is over.
		default:
		}
	}
}

// Call runs handle on a partition's machine, and returns its answer once all that
// it saw and wrote is committed.
//
// The runtime's own errors are NOT_COORDINATOR, COORDINATOR_LOAD_IN_PROGRESS and
// COORDINATOR_NOT_AVAILABLE, after which the step may still take effect, and
// MESSAGE_TOO_LARGE for records that no segment can hold. A step in a transaction can
// also be refused as a produce request or a marker would be.
func Call[M Machine, T any](ctx context.Context, r *Runtime[M], partition int32, handle func(M, *Step) (T, error)) (T, error) {
	var none, value T
	var refusal error
	s := (*r.shards.Load())[partition]
	if s == nil {
		return none, kerr.NotCoordinator
	}
	v, err := s.serve(ctx, func(m M, step *Step) { value, refusal = handle(m, step) })
	if err := cmp.Or(err, v.err); err != nil {
		return none, err
	}
	if err := s.awaitCommit(ctx, v.end); err != nil {
		return none, err
	}
	return value, refusal
}

// Collect gathers what list finds in every machine. It fails rather than leave out a
// partition that is not ready.
func Collect[M Machine, T any](ctx context.Context, r *Runtime[M], list func(M, *Step) []T) (all []T, err error) {
	for _, partition := range r.Partitions() {
		some, err := Call(ctx, r, partition, func(m M, s *Step) ([]T, error) { return list(m, s), nil })
		if err != nil && (!errors.Is(err, kerr.NotCoordinator) || ctx.Err() != nil) {
			return nil, err
		}
		all = append(all, some...)
	}
	return all, nil
}

// Ask is Call for a request whose answer may come from a later step.
func Ask[M Machine, T any](ctx context.Context, r *Runtime[M], partition int32, handle func(M, *Step, *Reply[T])) (T, error) {
	var none T
	s := (*r.shards.Load())[partition]
	if s == nil {
		return none, kerr.NotCoordinator
	}
	reply := NewReply[T]()
	if _, err := s.serve(ctx, func(m M, step *Step) { handle(m, step, reply) }); err != nil {
		return none, err
	}
	select {
	case a := <-reply.arrived:
		if err := s.awaitCommit(ctx, a.end); err != nil {
			return none, err
		}
		return a.value, a.err
	case <-s.ctx.Done():
	case <-ctx.Done(): // the broker is stopping, or the client has gone
	}
	return none, kerr.NotCoordinator
}
