package store

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// Stats is what a bucket has done since it was opened.
type Stats struct {
	// Requests has an entry for every operation and result, in a fixed order.
	// Each retry, part and page is a request.
	Requests []RequestCount
	// PutBytes were accepted by the store, and GetBytes received from it.
	PutBytes int64
	GetBytes int64
	// LastError is the latest fault, even one that a retry overcame.
	LastError   string
	LastErrorAt time.Time
}

// RequestCount is the number of requests of one kind that ended one way.
type RequestCount struct {
	// Op is put, get, list, delete, abort or probe.
	Op string
	// Result is ok, not_found, throttled, stalled, error or, if the caller
	// gave up first, canceled.
	Result string
	Count  int64
}

// Stats returns the bucket's counters.
func (b *Bucket) Stats() Stats {
	c := &b.counters
	c.mu.Lock()
	defer c.mu.Unlock()
	stats := Stats{PutBytes: c.putBytes.Load(), GetBytes: c.getBytes.Load(), LastError: c.lastError, LastErrorAt: c.lastErrorAt}
	for _, op := range []op{opPut, opGet, opList, opDelete, opAbort, opProbe} {
		for _, result := range []result{resultOK, resultNotFound, resultThrottled, resultStalled, resultError, resultCanceled} {
			stats.Requests = append(stats.Requests, RequestCount{string(op), string(result), c.requests[outcome{op, result}]})
		}
	}
	return stats
}

type op string

const (
	opPut    op = "put"
	opGet    op = "get"
	opList   op = "list"
	opDelete op = "delete"
	opAbort  op = "abort"
	opProbe  op = "probe"
)

type result string

const (
	resultOK        result = "ok"
	resultNotFound  result = "not_found"
	resultThrottled result = "throttled"
	resultStalled   result = "stalled"
	resultError     result = "error"
	resultCanceled  result = "canceled"
)

func resultOf(fault error) result {
	r, refused := errors.AsType[*refusal](fault)
	switch {
	case errors.Is(fault, ErrNotFound), refusedWith(fault, codeNoSuchUpload):
		return resultNotFound
	case errors.Is(fault, errStalled):
		return resultStalled
	case refused && r.throttled():
		return resultThrottled
	default:
		return resultError
	}
}

type outcome struct {
	op     op
	result result
}

type counters struct {
	putBytes atomic.Int64
	getBytes atomic.Int64

	mu          sync.Mutex
	requests    map[outcome]int64
	lastError   string
	lastErrorAt time.Time
}

func (c *counters) count(op op, result result, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.requests == nil {
		c.requests = make(map[outcome]int64)
	}
	c.requests[outcome{op, result}]++
	if err != nil && result != resultNotFound && result != resultCanceled {
		c.lastError, c.lastErrorAt = err.Error(), time.Now()
	}
}
