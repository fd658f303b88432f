package retention

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/firn/firn/tier"
)

const (
	// pressureInterval is how often the disks are looked at, besides after each
	// roll and upload.
	pressureInterval = time.Second
	// Planning relief reads the layout of every log, so it then rests this many
	// times as long as it took.
	reliefRest = 4

	// A deletion waits for etcd. These bound how long, and how many at once.
	deleteTimeout = 10 * time.Second
	deleters      = 8
)

// Log is what a Scheduler needs of a [*tier.Log], which checks for itself that
// each step is safe.
type Log interface {
	Layout() tier.Layout
	Observe(tier.Watcher)
	Roll(base int64) error
	Evict(offset int64) bool
	Reclaim() error
	DeleteBefore(ctx context.Context, offset int64) (int64, error)
	Compact(context.Context, tier.Cleaning) error
}

// Scheduler applies policies to all the logs of a broker: when a log changes,
// and at an interval for what depends on time.
type Scheduler struct {
	cfg    Config
	disks  func() []tier.Disk
	logger *slog.Logger

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	// Rolls and evictions never wait behind a deletion, which needs etcd.
	changed, expired *queue
	pressure         chan struct{}

	cleaner atomic.Pointer[Cleaner]
	recheck chan struct{} // signalled when cleaner changes
	pacer   pacer

	mu   sync.Mutex
	logs map[Log]Policy
}

// Start runs a Scheduler until Close. Disks is usually [tier.Engine.Disks].
func Start(cfg Config, disks func() []tier.Disk, logger *slog.Logger) *Scheduler {
	s := &Scheduler{
		cfg: cfg, disks: disks, logger: cmp.Or(logger, slog.New(slog.DiscardHandler)),
		changed: newQueue(), expired: newQueue(), pressure: make(chan struct{}, 1), logs: map[Log]Policy{},
		recheck: make(chan struct{}, 1),
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.SetCleaner(cfg.Cleaner)
	s.running.Go(s.clean)
	s.running.Go(func() { s.changed.serve(s.ctx, s.tend) })
	for range deleters {
		s.running.Go(func() { s.expired.serve(s.ctx, s.expire) })
	}
	s.running.Go(func() { s.repeat(cfg.CheckInterval, nil, s.checkAll) })
	s.running.Go(func() { s.repeat(pressureInterval, s.pressure, s.checkDisks) })
	return s
}

// Close waits for the work in progress.
func (s *Scheduler) Close() {
	s.cancel()
	s.running.Wait()
}

// Set gives a log its policy, which takes effect at once.
func (s *Scheduler) Set(log Log, policy Policy) {
	s.mu.Lock()
	s.logs[log] = policy
	s.mu.Unlock()
	log.Observe(observer{s, log})
	s.changed.add(log)
}

// Forget undoes Set.
func (s *Scheduler) Forget(log Log) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.logs, log)
}

type observer struct {
	scheduler *Scheduler
	log       Log
}

func (o observer) Wake() {
	o.scheduler.changed.add(o.log)
	signal(o.scheduler.pressure)
}

// repeat calls do at an interval, and whenever early is signalled.
func (s *Scheduler) repeat(interval time.Duration, early <-chan struct{}, do func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-early:
		case <-s.ctx.Done():
			return
		}
		do()
	}
}

func (s *Scheduler) policies() map[Log]Policy {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.logs)
}

func (s *Scheduler) checkAll() {
	for log := range s.policies() {
		s.changed.add(log)
	}
}

func (s *Scheduler) plan(log Log) (tier.Layout, plan) {
	s.mu.Lock()
	policy, known := s.logs[log]
	s.mu.Unlock()
	if !known {
		return tier.Layout{}, plan{}
	}
	layout := log.Layout()
	return layout, policy.plan(layout, time.Now())
}

func (s *Scheduler) tend(log Log) {
	layout, next := s.plan(log)
	s.apply(log, layout, next)
	if next.deleteBefore > layout.Start {
		s.expired.add(log)
	}
}

// apply does the local part of a plan, and reports whether it evicted anything.
func (s *Scheduler) apply(log Log, layout tier.Layout, next plan) bool {
	if next.roll {
		if err := log.Roll(layout.Local[len(layout.Local)-1].Base); err != nil {
			s.logger.Warn("cannot roll a segment; trying again at the next check", "error", err)
		}
	}
	return next.evictBefore > 0 && log.Evict(next.evictBefore)
}

// expire plans afresh: the policy may have changed while the log was queued.
func (s *Scheduler) expire(log Log) {
	layout, next := s.plan(log)
	if next.deleteBefore <= layout.Start {
		return
	}
	ctx, cancel := context.WithTimeout(s.ctx, deleteTimeout)
	defer cancel()
	if _, err := log.DeleteBefore(ctx, next.deleteBefore); err != nil {
		// Whatever keeps etcd away has been logged where it is known.
		s.logger.Debug("cannot delete expired segments; trying again at the next check", "error", err)
	}
}

// checkDisks relieves each device once, however many log dirs share it.
func (s *Scheduler) checkDisks() {
	for disks := s.disks(); len(disks) > 0; {
		disk, dirs := disks[0], map[string]bool{}
		disks = slices.DeleteFunc(disks, func(d tier.Disk) bool {
			dirs[d.Path] = d.Device == disk.Device
			return dirs[d.Path]
		})
		if bytes := shortage(disk, s.cfg.EvictPercent); bytes > 0 {
			s.free(disk, dirs, bytes)
		}
	}
}

func (s *Scheduler) free(disk tier.Disk, dirs map[string]bool, bytes int64) {
	began := time.Now()
	var logs []Log
	var layouts []tier.Layout
	var tiered []bool
	for log, policy := range s.policies() {
		if layout := log.Layout(); dirs[layout.Dir] {
			logs, layouts, tiered = append(logs, log), append(layouts, layout), append(tiered, policy.Tiered)
		}
	}
	plans := relieve(disk, bytes, layouts, tiered)
	rest := min(reliefRest*time.Since(began), pressureInterval)
	defer time.Sleep(rest)
	for i, next := range plans {
		// The next look at the disk must see this space as free.
		if s.apply(logs[i], layouts[i], next) {
			if err := logs[i].Reclaim(); err != nil {
				s.logger.Warn("cannot remove an evicted segment", "error", err)
			}
		}
	}
}
