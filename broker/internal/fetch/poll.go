package fetch

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/quota"
	"github.com/firn/firn/broker/internal/replica"
	"github.com/firn/firn/protocol"
	"github.com/firn/firn/protocol/record"
)

// result is the latest read of an entry.
type result struct {
	replica.Fetched
	err error

	// size is the length of Records as read, and outlasts their release.
	size int
}

// final reports whether the client has to ask for something else to get records.
func (r *result) final() bool { return r.err != nil || r.Diverging != nil || r.Elsewhere != nil }

func (r *result) release() {
	r.Records.Release()
	r.Records = record.Span{}
}

// poll is one request's reading of a session.
type poll struct {
	minBytes, maxBytes int

	visited  []*entry // those with a result
	bytes    int      // the sum of their sizes
	behind   int      // how many of them have more than they returned
	urgent   bool     // one has an answer that should not wait for records
	released bool     // some records were let go for a wait
}

// poll reads s until there is enough to answer req or the time is up. It holds no records while it
// waits: they would pin files and cached blocks for as long as a client cares to ask.
func (f *Fetcher) poll(ctx context.Context, s *session, req *kmsg.FetchRequest, g quota.Grant) *protocol.FetchResponse {
	s.reader.Allowance = g.Downloads
	p := poll{maxBytes: min(max(int(req.MaxBytes), 0), f.maxBytes, cmp.Or(g.MaxBytes, f.maxBytes))}
	p.minBytes = min(int(req.MinBytes), max(p.maxBytes, 1))

	due := s.takeDue()
	p.read(due)
	if !p.ready() && req.MaxWaitMillis > 0 && len(s.entries) > 0 {
		ctx, cancel := context.WithTimeout(ctx, time.Duration(req.MaxWaitMillis)*time.Millisecond)
		defer cancel()
		for !p.ready() && ctx.Err() == nil {
			p.release(due)
			select {
			case <-s.woken:
			case <-ctx.Done():
			}
			s.review()
			due = s.takeDue()
			p.read(due)
		}
	}

	sortByTurn(p.visited)
	if p.released {
		p.reread()
	}
	return respond(p.visited, req)
}

// ready reports whether to answer now. Records with more behind them are enough, however few: they
// end at a limit, a segment or a cold block, and this request would get no further by waiting.
func (p *poll) ready() bool {
	return p.urgent || p.bytes >= p.minBytes || p.bytes > 0 && p.behind > 0
}

// read gives each entry in turn the room that the others leave. Only the first to have records may
// exceed it, by one batch, so that no limit can block a consumer for good.
func (p *poll) read(entries []*entry) {
	results := make([]result, len(entries))
	for i, e := range entries {
		if e.result == nil {
			p.visited = append(p.visited, e)
		} else {
			p.discard(e.result)
		}
		r := &results[i]
		r.Fetched, r.err = e.read(max(p.maxBytes-p.bytes, 0), p.bytes == 0)
		r.size = r.Records.Len()
		e.result = r

		p.bytes += r.size
		p.urgent = p.urgent || r.final() || r.Eager && r.HighWatermark != e.toldHighWatermark
		if r.More {
			p.behind++
		}
	}
}

// discard takes r out of the totals and empties it.
func (p *poll) discard(r *result) {
	r.release()
	p.bytes -= r.size
	if r.More {
		p.behind--
	}
	*r = result{}
}

func (p *poll) release(entries []*entry) {
	for _, e := range entries {
		e.result.release()
	}
	p.released = p.released || p.bytes > 0
}

// reread takes hold of the records that were found along the way, sharing the limit out afresh.
func (p *poll) reread() {
	var found []*entry
	for _, e := range p.visited {
		if e.result.size > 0 || e.result.More {
			p.discard(e.result)
			found = append(found, e)
		}
	}
	p.read(found)
}
