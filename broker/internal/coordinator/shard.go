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
)

const (
	// loadPatience is how long a request waits for a load. Most take less time than
	// a client would back off for.
	loadPatience = 250 * time.Millisecond
	// retryDelay follows a load that failed, and a timer's write that was refused.
	retryDelay = time.Second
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
	if !s.load() {
		return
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
		machine := s.cfg.New(s.partition)
		end, err := s.log.Scan(s.ctx, func(b record.Batch) error { return applyBatch(machine, b) })
		if err == nil {
			machine.Resume(time.Now())
			s.machine, s.end = machine, end
			close(s.loaded)
			return true
		}
		select {
		case <-time.After(retryDelay):
		case <-s.ctx.Done():
			return false
		}
		if err.Error() != reported {
			reported = err.Error()
			s.logger.Error("cannot load a coordinator's partition; trying again", "error", err)
		}
	}
}

func applyBatch(m Machine, b record.Batch) error {
	return b.Entries(func(e record.Entry) error {
		if err := m.Apply(Record{Key: e.Key, Value: e.Value}); err != nil {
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
	step.release(v)
	return v
}

func (s *shard[M]) write(step *Step) error {
	if len(step.records) == 0 {
		return nil
	}
	var few [4]record.Record // which is most steps, and costs no allocation
	records := few[:0]
	for _, r := range step.records {
		records = append(records, record.Record{Timestamp: step.Now.UnixMilli(), Key: r.Key, Value: r.Value})
	}
	batch := record.Build(s.cfg.Codec, nil, records...)
	committed, err := s.log.Append(batch)
	if err != nil {
		return err
	}
	if s.end = batch.NextOffset(); committed {
		s.committed.Store(s.end)
	}
	for _, r := range step.records {
		if err := s.machine.Apply(r); err != nil {
			panic(fmt.Sprintf("coordinator: %s-%d cannot apply what it wrote before offset %d: %v", s.cfg.Topic, s.partition, s.end, err))
		}
	}
	return nil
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
	case errors.Is(err, kerr.RecordListTooLarge):
		return kerr.MessageTooLarge
	default:
		return kerr.CoordinatorNotAvailable
	}
}
