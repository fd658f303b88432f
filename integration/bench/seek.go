package main

import "github.com/firn/firn/integration/internal/harness"

// blockBytes is about what a broker downloads for a seek.
const blockBytes = mib

// seek times the first record from the middle of a cold segment: once with nothing
// cached, and once more elsewhere in that segment, whose index is then at hand.
func (b *bench) seek(t *scope) {
	a, limit := b.coldTopic(), &contestant{name: "Limit"}
	perSegment := a.batches / coldSegments
	entries := []*entry{
		{load: "Cold seek", server: a.contestant(), turn: func(t *scope) sample {
			a.reopen(a.proxy.URL)
			a.seekTurn(t, 0) // so that the start, which reads the manifest, is over
			return a.seekTurn(t, perSegment*7/4)
		}},
		{load: "Cold seek, index cached", server: a.contestant(), turn: func(t *scope) sample { return a.seekTurn(t, perSegment*5/4) }},
		{load: "One GET of 1 MiB", server: limit, turn: func(t *scope) sample {
			m, key := newMover(t, a.proxy.URL, a.bucket), a.bucket.Segments(a.topic, 0)[0]
			_, err := m.get(harness.Context(t), objectRange{key, 0, 1})
			t.must("connect to the store", err)
			return limit.timed(t, func() (int64, error) {
				_, err := m.get(harness.Context(t), objectRange{key, blockBytes, 2 * blockBytes})
				return 0, err
			})
		}},
	}
	b.alternate(t, entries)
	b.report.figures("First record after a cold seek", entries, millis, gets)
	b.report.want(entries[0], gets, atMost(2))
	b.report.want(entries[1], gets, atMost(1))
}

func (a *archive) seekTurn(t *scope, batch int64) sample {
	r := a.reader(dial(t, a.Addr), a.batches)
	a.proxy.Forget()
	s := a.contestant().timed(t, func() (int64, error) {
		_, err := r.fetch(batch)
		return 0, err
	})
	s.gets = a.countGets(t, 1)
	return s
}
