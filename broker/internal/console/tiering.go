package console

import (
	"cmp"
	"slices"
	"time"

	"github.com/firn/firn/broker/internal/status"
)

type tiering struct {
	Buckets  []string `json:"buckets"`
	Problems []string `json:"problems"`
	usage
	Stalled int `json:"stalled_partitions"`
	// Recent sums the samples.
	Recent  traffic `json:"recent"`
	History history `json:"history"`
	// Requests are since each broker started.
	Requests []status.Requests `json:"requests"`
	Brokers  []brokerTiering   `json:"brokers"`

	waiting    []waiting // the stalled first, then by lag
	unreadable []unreadable
}

type traffic struct {
	status.Traffic
	// HitRate is from 0 to 1, and nil without a cold read.
	HitRate *float64 `json:"cache_hit_rate"`
}

func withHitRate(t status.Traffic) traffic {
	if reads := t.CacheHits + t.CacheMisses; reads > 0 {
		return traffic{t, new(float64(t.CacheHits) / float64(reads))}
	}
	return traffic{t, nil}
}

// history is the samples of the brokers that answered, taken together.
type history struct {
	IntervalSeconds int             `json:"interval_seconds"`
	Samples         []status.Sample `json:"samples"` // oldest first
}

type brokerTiering struct {
	ID          int32        `json:"broker"`
	BucketError string       `json:"bucket_error,omitzero"`
	CacheBytes  int64        `json:"cache_bytes"`
	Total       traffic      `json:"total"`
	LastFault   status.Fault `json:"last_fault,omitzero"`
}

type waiting struct {
	Topic  string `json:"topic"`
	Index  int32  `json:"partition"`
	Leader *int32 `json:"leader"`
	status.Upload
}

type unreadable struct {
	Topic  string `json:"topic"`
	Index  int32  `json:"partition"`
	Broker int32  `json:"broker"`
	status.Unreadable
}

func tieringOf(s *status.Survey, partitions []status.PartitionState) tiering {
	t := tiering{
		Buckets: s.Buckets(), Problems: s.TierProblems(true), usage: usageOf(partitions),
		History: history{int(status.SampleInterval / time.Second), []status.Sample{}}, Requests: []status.Requests{},
	}
	for _, r := range s.Reports {
		a := r.Activity
		t.Brokers = append(t.Brokers, brokerTiering{r.Broker, r.Bucket.Error, a.CacheBytes, withHitRate(a.Total), a.LastFault})
		t.History.add(a.Samples)
		t.addRequests(a.Requests)
		for _, p := range r.Partitions {
			for _, object := range p.Unreadable {
				t.unreadable = append(t.unreadable, unreadable{p.Topic, p.Index, r.Broker, object})
			}
		}
	}
	for _, sample := range t.History.Samples {
		t.Recent = withHitRate(t.Recent.Plus(sample.Traffic))
	}

	var stalled, queued []waiting
	for _, p := range partitions {
		switch {
		case p.Log == nil:
		case p.Log.Upload.State == status.UploadStalled:
			stalled = append(stalled, waiting{p.Topic, p.Index, p.Leader, p.Log.Upload})
		case p.Log.Upload.State == status.UploadWaiting:
			queued = append(queued, waiting{p.Topic, p.Index, p.Leader, p.Log.Upload})
		}
	}
	for _, some := range [][]waiting{stalled, queued} {
		slices.SortStableFunc(some, func(a, b waiting) int { return cmp.Compare(b.LagSeconds, a.LagSeconds) })
	}
	t.Stalled, t.waiting = len(stalled), slices.Concat(stalled, queued)
	return t
}

// add lines a broker's samples up from the newest, which needs no clocks to agree.
func (h *history) add(samples []status.Sample) {
	if more := len(samples) - len(h.Samples); more > 0 {
		h.Samples = slices.Concat(make([]status.Sample, more), h.Samples)
	}
	sums := h.Samples[len(h.Samples)-len(samples):]
	for i, s := range samples {
		sum := &sums[i]
		sum.Traffic, sum.PendingBytes = sum.Plus(s.Traffic), sum.PendingBytes+s.PendingBytes
		sum.UploadLagSeconds = max(sum.UploadLagSeconds, s.UploadLagSeconds)
	}
}

func (t *tiering) addRequests(requests []status.Requests) {
	for _, r := range requests {
		i, found := slices.BinarySearchFunc(t.Requests, r, func(a, b status.Requests) int {
			return cmp.Or(cmp.Compare(a.Op, b.Op), cmp.Compare(a.Result, b.Result))
		})
		if found {
			t.Requests[i].Count += r.Count
		} else {
			t.Requests = slices.Insert(t.Requests, i, r)
		}
	}
}

type tieringView struct {
	origin
	*tiering
	Waiting    paged[waiting]    `json:"waiting"`
	Unreadable paged[unreadable] `json:"unreadable"`
}

func (s *snapshot) viewTiering(q query) (tieringView, *refusal) {
	t := &s.tiering
	return tieringView{
		s.origin, t,
		pageOf(q, mainPage, t.waiting, func(w waiting) bool { return q.finds(w.Topic) && (!q.Problems || w.State == status.UploadStalled) }),
		pageOf(q, unreadablePage, t.unreadable, func(u unreadable) bool { return q.finds(u.Topic) }),
	}, nil
}
