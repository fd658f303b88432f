package coordinator

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier"
)

const (
	// loadPatience is how long a request waits for a load. Most take less time than
	// a client would back off for.
	loadPatience = 250 * time.Millisecond
	// retryDelay follows a load that failed, and a timer's write that was refused.
	retryDelay = time.Second
	// sequelDelay follows a sequel's wait or write that failed. Clients wait for those.
	sequelDelay = 100 * time.Millisecond
)

// A shard is one partition's machine for one term.
type shard[M Machine] struct {
	cfg       *Config[M]
	partition int32
	log       Log
	logger    *slog.Logger

	ctx    context.Context // ends with the term
	cancel context.CancelFunc
	loaded chan struct{}
	// committed is exclusive: an offset that the high watermark is known to have reached.
	committed atomic.Int64
	sequels   sync.WaitGroup // begun only under mu, and before ctx has ended

	mu      sync.Mutex
	machine M
	current Step
	end     int64 // exclusive; the machine has applied the log up to here
	alarm   *time.Timer
	alarmAt time.Time // zero while alarm is not set
	retryAt time.Time // the alarm rests until then, after a refused write
}

func newShard[M Machine](ctx context.Context, cfg *Config[M], partition int32, log Log) *shard[M] {
	s := &shard[M]{
		cfg: cfg, partition: partition, log: log, logger: cfg.Logger.With("topic", cfg.Topic, "partition", partition),
		loaded: make(chan struct{}), alarm: time.NewTimer(0),
	}
	s.ctx, s.cancel = context.WithCancel(ctx)
	return s
}

// resign returns once no step can write. A broker that was cut off can lead again
// in the same epoch, and its next load must not miss a record.
func (s *shard[M]) resign() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancel()
}

// run loads the machine and then serves its timers, until the term ends.
func (s *shard[M]) run() {
	defer s.alarm.Stop()
	defer s.sequels.Wait()
	defer s.resign()
	if !s.load() {
		return
	}
	if s.cfg.Loaded != nil {
		s.cfg.Loaded(s.partition)
	}
	for {
		select {
		case <-s.alarm.C:
			s.expire()
		case <-s.ctx.Done():
			return
		}
	}
}

// load never skips a record that it cannot read: the machine would answer wrongly.
func (s *shard[M]) load() (ok bool) {
	for reported := ""; ; {
		var err error
		s.machine = s.cfg.New(s.partition)
		s.end, err = s.log.Scan(s.ctx, func(b record.Batch) error { return applyBatch(s.machine, b) })
		if err == nil && s.cfg.Prime != nil {
			err = s.cfg.Prime(s.ctx, Load[M]{Partition: s.partition, Machine: s.machine, Blank: s.end == 0, Write: s.prime})
		}
		if err == nil {
			s.machine.Resume(time.Now())
			close(s.loaded)
			return true
		}
		if !s.pause(retryDelay) {
			return false
		}
		if err.Error() != reported {
			reported = err.Error()
			s.logger.Error("cannot load a coordinator's partition; trying again", "error", err)
		}
	}
}

// prime is a Load's Write.
func (s *shard[M]) prime(records []Record) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return kerr.NotCoordinator
	}
	return s.write(&Step{Now: time.Now(), records: records})
}

// pause reports whether the term has outlasted it.
func (s *shard[M]) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-s.ctx.Done():
		return false
	}
}

func applyBatch(m Machine, b record.Batch) error {
	if marker, ok := b.Marker(); ok {
		return m.Apply(markerRecord(marker))
	}
	return b.Entries(func(e record.Entry) error {
		r := Record{Key: e.Key, Value: e.Value}
		if b.Transactional() {
			r.Role, r.ProducerID = Pending, b.ProducerID()
		}
		if err := m.Apply(r); err != nil {
			return fmt.Errorf("the record at offset %d: %w", e.Offset, err)
		}
		return nil
	})
}

// serve runs a request's step, or returns why it cannot.
func (s *shard[M]) serve(ctx context.Context, handle func(M, *Step)) (verdict, error) {
	if err := s.awaitLoad(ctx); err != nil {
		return verdict{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return verdict{}, kerr.NotCoordinator
	}
	v := s.step(handle)
	s.setAlarm(s.machine.Deadline())
	return v, nil
}

func (s *shard[M]) awaitLoad(ctx context.Context) error {
	select {
	case <-s.loaded:
		return nil
	default:
	}
	select {
	case <-s.loaded:
		return nil
	case <-s.ctx.Done():
		return kerr.NotCoordinator
	case <-ctx.Done():
	case <-time.After(loadPatience):
	}
	return kerr.CoordinatorLoadInProgress
}

func (s *shard[M]) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	s.alarmAt = time.Time{}
	if due := s.machine.Deadline(); !due.IsZero() && !due.After(time.Now()) && s.step(M.Expire).err != nil {
		s.retryAt = time.Now().Add(retryDelay)
	}
	s.setAlarm(s.machine.Deadline())
}

// setAlarm only brings the alarm forward, so a heartbeat costs no timer.
func (s *shard[M]) setAlarm(at time.Time) {
	if at.IsZero() {
		return
	}
	if at.Before(s.retryAt) {
		at = s.retryAt
	}
	if s.alarmAt.IsZero() || at.Before(s.alarmAt) {
		s.alarmAt = at
		s.alarm.Reset(time.Until(at))
	}
}

// step returns what became of its records, as its replies hear it. The caller holds mu.
func (s *shard[M]) step(handle func(M, *Step)) (v verdict) {
	step := &s.current
	defer step.reset()
	step.Now = time.Now()
	handle(s.machine, step)
	if err := s.write(step); err != nil {
		v.err = clientError(err)
	} else {
		v.end = s.end
	}
	if sequel := step.sequel; sequel != nil && v.err == nil {
		s.sequels.Go(func() { s.runSequel(v.end, sequel) })
	}
	step.release(v)
	return v
}

func (s *shard[M]) write(step *Step) (err error) {
	var end int64
	var committed bool
	switch {
	case step.marker != nil:
		end, committed, err = s.log.AppendMarker(*step.marker)
	case len(step.records) > 0:
		end, committed, err = s.append(step)
	default:
		return nil
	}
	if err != nil {
		return err
	}
	if s.end = end; committed {
		s.committed.Store(end)
	}
	if err := step.apply(s.machine); err != nil {
		panic(fmt.Sprintf("coordinator: %s-%d cannot apply what it wrote before offset %d: %v", s.cfg.Topic, s.partition, end, err))
	}
	return nil
}

func (s *shard[M]) append(step *Step) (end int64, committed bool, err error) {
	var few [4]record.Record // which is most steps, and costs no allocation
	records := few[:0]
	for _, r := range step.records {
		records = append(records, record.Record{Timestamp: step.Now.UnixMilli(), Key: r.Key, Value: r.Value})
	}
	var producer *record.Producer
	var guard *tier.Guard
	if t := step.within; t != nil {
		producer, guard = &record.Producer{ID: t.ProducerID, Epoch: t.ProducerEpoch, Sequence: -1, Transactional: true}, t.Guard
	}
	batch := record.Build(s.cfg.Codec, producer, records...)
	committed, err = s.log.Append(batch, guard)
	return batch.NextOffset(), committed, err
}

// runSequel runs the sequel of a step that ended the log at end.
func (s *shard[M]) runSequel(end int64, sequel Sequel) {
	for s.awaitCommit(s.ctx, end) != nil {
		if !s.pause(sequelDelay) {
			return
		}
	}
	last := sequel(s.ctx, s.log.Epoch())
	for last != nil {
		if v, err := s.serve(s.ctx, func(_ M, step *Step) { last(step) }); err != nil || v.err == nil || !s.pause(sequelDelay) {
			return
		}
	}
}

func (s *shard[M]) awaitCommit(ctx context.Context, end int64) error {
	if end <= s.committed.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.cfg.CommitTimeout)
	defer cancel()
	if err := s.log.Await(ctx, end); err != nil {
		return clientError(err)
	}
	s.committed.Store(end) // A lower value from a slower goroutine only costs a wait.
	return nil
}

// clientError puts a log's fault in the terms that a coordinator's clients know.
func clientError(err error) error {
	switch {
	case errors.Is(err, kerr.NotLeaderForPartition), errors.Is(err, kerr.KafkaStorageError):
		return kerr.NotCoordinator
	case errors.Is(err, kerr.InvalidProducerEpoch), errors.Is(err, kerr.InvalidTxnState), errors.Is(err, kerr.TransactionCoordinatorFenced):
		return err
	case errors.Is(err, kerr.RecordListTooLarge):
		return kerr.MessageTooLarge
	default:
		return kerr.CoordinatorNotAvailable
	}
}
