package status

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/firn/firn/tier"
	"github.com/firn/firn/tier/store"
)

const (
	// SampleInterval is the time that one Sample covers.
	SampleInterval = 5 * time.Second
	// SamplesKept makes ten minutes.
	SamplesKept = 120
	// quietLooks is how many samples apart a quiet broker looks at its partitions. A
	// segment that a timer closes and a transaction holds back moves no counter.
	quietLooks = 12
)

// Activity is a broker's dealings with the object store.
type Activity struct {
	Total      Traffic `json:"total"` // since the broker started
	CacheBytes int64   `json:"cache_bytes"`
	// Requests leaves out what has never happened.
	Requests []Requests `json:"requests"`
	// LastFault is the store's latest, even one that a retry overcame.
	LastFault Fault    `json:"last_fault,omitzero"`
	Samples   []Sample `json:"samples"` // oldest first
}

// Requests counts those to the store of one kind that ended one way.
type Requests struct {
	Op     string `json:"op"`
	Result string `json:"result"`
	Count  int64  `json:"count"`
}

// Traffic is what passed between broker, cache and store in some stretch of time.
type Traffic struct {
	UploadedBytes   int64 `json:"uploaded_bytes"`
	DownloadedBytes int64 `json:"downloaded_bytes"`
	CacheHits       int64 `json:"cache_hits"`
	CacheMisses     int64 `json:"cache_misses"`
	StoreRequests   int64 `json:"store_requests"`
	// StoreFailures are the requests that were throttled, stalled or ended in an error.
	StoreFailures int64 `json:"store_failures"`
}

// Plus returns the sum of two.
func (t Traffic) Plus(u Traffic) Traffic { return t.add(1, u) }

func (t Traffic) add(sign int64, u Traffic) Traffic {
	return Traffic{
		t.UploadedBytes + sign*u.UploadedBytes, t.DownloadedBytes + sign*u.DownloadedBytes,
		t.CacheHits + sign*u.CacheHits, t.CacheMisses + sign*u.CacheMisses,
		t.StoreRequests + sign*u.StoreRequests, t.StoreFailures + sign*u.StoreFailures,
	}
}

// Sample is the traffic of one interval, and the backlog of uploads at its end.
type Sample struct {
	Traffic
	PendingBytes     int64 `json:"pending_bytes"`
	UploadLagSeconds int64 `json:"upload_lag_seconds"`
}

// Gauges are what a Recorder reads. Only Backlog costs more with more partitions.
type Gauges struct {
	Engine  func() tier.Stats
	Store   func() store.Stats
	Backlog func() (pending tier.Amount, since time.Time)
}

// Recorder keeps a broker's latest samples.
type Recorder struct {
	gauges   Gauges
	cancel   context.CancelFunc
	sampling sync.WaitGroup

	mu    sync.Mutex
	ring  [SamplesKept]Sample
	taken int // the next goes to ring[taken%SamplesKept]
	hang  hang
}

// Record takes samples until Close.
func Record(gauges Gauges) *Recorder {
	ctx, cancel := context.WithCancel(context.Background())
	r := &Recorder{gauges: gauges, cancel: cancel}
	r.sampling.Go(func() { r.run(ctx) })
	return r
}

// Close ends the sampling.
func (r *Recorder) Close() {
	r.cancel()
	r.sampling.Wait()
}

func (r *Recorder) run(ctx context.Context) {
	ticker := time.NewTicker(SampleInterval)
	defer ticker.Stop()
	before, last := r.totals().Total, Sample{}
	for n := 0; ; n++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		total := r.totals().Total
		next := Sample{Traffic: total.add(-1, before)}
		if next.StoreRequests > 0 || last.PendingBytes > 0 || n%quietLooks == 0 {
			pending, since := r.gauges.Backlog()
			next.PendingBytes = pending.Bytes
			next.UploadLagSeconds = seconds(Backlog{Segments: pending.Segments, Since: since}.Lag(time.Now()))
		}
		before, last = total, next

		r.mu.Lock()
		r.ring[r.taken%SamplesKept] = next
		r.taken++
		r.mu.Unlock()
	}
}

// totals is Activity without the samples.
func (r *Recorder) totals() Activity {
	e := r.gauges.Engine()
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.gauges.Store() // under the lock, so that hang sees the counters in order
	r.hang.look(s)
	a := Activity{
		Total:      Traffic{UploadedBytes: s.PutBytes, DownloadedBytes: s.GetBytes, CacheHits: e.CacheHits, CacheMisses: e.CacheMisses},
		CacheBytes: e.CacheBytes, LastFault: Fault{s.LastError, s.LastErrorAt},
	}
	for _, c := range s.Requests {
		if c.Count > 0 {
			a.Requests = append(a.Requests, Requests{c.Op, c.Result, c.Count})
		}
		a.Total.StoreRequests += c.Count
		if c.Result == "throttled" || c.Result == "stalled" || c.Result == "error" {
			a.Total.StoreFailures += c.Count
		}
	}
	return a
}

// Activity returns the totals as of now, and the samples.
func (r *Recorder) Activity() Activity {
	a := r.totals()
	r.mu.Lock()
	defer r.mu.Unlock()
	next := r.taken % SamplesKept
	a.Samples = slices.Concat(r.ring[next:min(r.taken, SamplesKept)], r.ring[:next])
	return a
}

// hung is the fault of a store that hangs, as of the latest Activity or sample.
func (r *Recorder) hung() Fault {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.hang.fault
}

func seconds(d time.Duration) int64 { return int64(d.Round(time.Second) / time.Second) }
