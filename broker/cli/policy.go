package cli

import (
	"fmt"
	"math"
	"strings"

	"github.com/firn/firn/broker/internal/config/units"
)

type tiering string

const (
	tieringOn     tiering = "on"
	tieringPaused tiering = "paused"
	tieringOff    tiering = "off"
)

// limit is an age in milliseconds and a size in bytes, either of which may be
// unlimited. Whichever is passed first applies.
type limit struct{ age, size int64 }

var noLimit = limit{unlimited, unlimited}

// policy is what a broker will do with a topic's records.
type policy struct {
	tiering    tiering
	compaction *compaction // nil unless the topic is compacted
	total      limit       // over both tiers
	local      limit       // at most total; applies while tiering is on
	segment    limit
}

func (s settings) policy() policy {
	cleanup := s.text(keyCleanup)
	total := limit{s.bound(keyRetentionAge), s.bound(keyRetentionSize)}
	p := policy{
		tiering: tieringOff,
		total:   noLimit,
		local:   limit{within(s.bound(keyLocalAge), total.age), within(s.bound(keyLocalSize), total.size)},
		segment: limit{s.bound(keySegmentAge), s.bound(keySegmentSize)},
	}
	if strings.Contains(cleanup, "delete") {
		p.total = total
	}
	if strings.Contains(cleanup, "compact") {
		p.compaction = s.compaction()
		p.local = limit{s.localBound(keyLocalAge, total.age, p.total.age), s.localBound(keyLocalSize, total.size, p.total.size)}
	}
	if s.enabled(keyTiering) {
		p.tiering = tieringOn
		if s.enabled(keyPaused) {
			p.tiering = tieringPaused
		}
	}
	return p
}

// bound reads an age or a size. It returns unlimited for whatever sets no
// limit of its own, so a local limit of -2, "as the total", comes back so too.
func (s settings) bound(key string) int64 {
	if n := s.number(key); n >= 0 && n < math.MaxInt64 {
		return n
	}
	return unlimited
}

// localBound reads a compacted topic's local limit. It may follow a total one that is
// set, and is held only to one that applies.
func (s settings) localBound(key string, set, applied int64) int64 {
	if s.number(key) < unlimited {
		return set
	}
	return within(s.bound(key), applied)
}

// within returns the tighter of two bounds.
func within(a, b int64) int64 {
	if a == unlimited || b == unlimited {
		return max(a, b)
	}
	return min(a, b)
}

func (l limit) String() string {
	if l == noLimit {
		return "forever"
	}
	return l.words("%s", "%s")
}

// words lists the limits that are set, each in the format given for it.
func (l limit) words(ageFormat, sizeFormat string) string {
	var phrases []string
	if l.age != unlimited {
		phrases = append(phrases, fmt.Sprintf(ageFormat, formatDuration(l.age)))
	}
	if l.size != unlimited {
		phrases = append(phrases, fmt.Sprintf(sizeFormat, formatSize(l.size)))
	}
	return strings.Join(phrases, " or ")
}

// explain puts the policy in plain words, in the order in which it acts.
func (p policy) explain() table {
	rows := table{
		{"Segments:", p.explainSegments()},
		{"Tiering:", p.explainTiering()},
		{"Local disk:", p.explainLocal()},
		{"Retention:", p.explainTotal()},
	}
	if c := p.compaction; c != nil {
		rows = append(rows, c.explain(p.tiering == tieringOn)...)
	}
	return rows
}

func (p policy) explainSegments() string {
	closes := p.segment
	if p.tiering == tieringOn && p.local.age != unlimited {
		// Or else a quiet partition would outstay its local retention.
		closes.age = within(closes.age, max(p.local.age, units.Minute))
	}
	if p.compaction != nil {
		closes.age = within(closes.age, p.compaction.maxLag)
	}
	return "A segment closes " + closes.words("after %s", "at %s") + "."
}

func (p policy) explainTiering() string {
	switch p.tiering {
	case tieringOn:
		return "On. A segment is uploaded to the bucket as soon as it closes."
	case tieringPaused:
		return "Paused. Nothing more is uploaded; what the bucket holds can still be read."
	}
	return "Off. Nothing is uploaded."
}

func (p policy) explainLocal() string {
	switch {
	case p.tiering == tieringOff:
		return "Segments stay until they are deleted."
	case p.tiering == tieringPaused:
		return "New segments stay until they are deleted."
	case p.local == p.total:
		return "Uploaded segments stay too, unless the disk runs low."
	case p.local.age == 0 || p.local.size == 0:
		return "A segment is evicted as soon as it is uploaded."
	}
	own := p.local
	if own.age == p.total.age {
		own.age = unlimited
	}
	if own.size == p.total.size {
		own.size = unlimited
	}
	return "Uploaded segments are evicted " + own.words("after %s", "beyond %s per partition") + "; sooner if the disk runs low."
}

func (p policy) explainTotal() string {
	switch {
	case p.total != noLimit:
		return "Records are deleted " + p.total.words("after %s", "beyond %s per partition") + ", a whole segment at a time."
	case p.compaction != nil:
		return "Nothing expires."
	}
	return "Records are kept forever."
}
