package harness

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
)

// What an audit can find.
var (
	errLost      = errors.New("lost")
	errRepeated  = errors.New("repeated")
	errReordered = errors.New("reordered")
	errChanged   = errors.New("changed")
	errMoved     = errors.New("moved")
	errForeign   = errors.New("never sent")
	errGap       = errors.New("offsets not consecutive")
)

// maxFindings keeps a report readable when one fault spoils a whole log.
const maxFindings = 10

// Audit compares one consumer's records with a ledger. It may run while
// producers still write: acknowledgements count only when Err is called.
type Audit struct {
	ledger     *Ledger
	partitions map[int32]*trail
	findings   []error
}

// trail is what an audit has seen of one partition.
type trail struct {
	from    int64
	next    int64         // the offset that must come next
	highest int           // the highest record number so far
	offsets map[int]int64 // by record number
}

// Audit begins a check of the given partitions from the given offsets.
func (l *Ledger) Audit(from Offsets) *Audit {
	a := &Audit{ledger: l, partitions: map[int32]*trail{}}
	for partition, offset := range from {
		a.partitions[partition] = &trail{from: offset, next: offset, offsets: map[int]int64{}}
	}
	return a
}

// Observe takes the consumer's next record.
func (a *Audit) Observe(r *kgo.Record) {
	seen := a.partitions[r.Partition]
	found := func(kind error, format string, args ...any) {
		a.findings = note(a.findings, r.Partition, r.Offset, kind, format, args...)
	}
	if r.Offset != seen.next {
		found(errGap, "expected offset %d", seen.next)
	}
	seen.next = r.Offset + 1

	number, sent, ok := a.ledger.lookUp(r)
	if !ok {
		found(errForeign, "key %q", r.Key)
		return
	}
	stampedByBroker := r.Attrs.TimestampType() == 1
	if digest(r) != sent.digest || !stampedByBroker && r.Timestamp.UnixMilli() != sent.timestamp {
		found(errChanged, "record %d", number)
	}
	if first, again := seen.offsets[number]; again {
		found(errRepeated, "record %d is at offset %d too", number, first)
		return
	}
	if number < seen.highest {
		found(errReordered, "record %d follows record %d", number, seen.highest)
	}
	seen.offsets[number], seen.highest = r.Offset, max(seen.highest, number)
}

func (l *Ledger) lookUp(r *kgo.Record) (number int, sent entry, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	entries := l.entries[r.Partition]
	number, err := strconv.Atoi(string(r.Key))
	if err != nil || number < 0 || number >= len(entries) {
		return 0, entry{}, false
	}
	return number, entries[number], true
}

// Err returns nil if every acknowledged record was seen once, in order,
// unchanged and at its acknowledged offset, and nothing was seen that was not sent.
func (a *Audit) Err() error {
	a.ledger.mu.Lock()
	defer a.ledger.mu.Unlock()
	findings := a.findings
	for partition, seen := range a.partitions {
		for number, sent := range a.ledger.entries[partition] {
			offset, ok := seen.offsets[number]
			switch {
			case sent.offset == unacknowledged:
			case !ok && sent.offset >= seen.from:
				findings = note(findings, partition, sent.offset, errLost, "record %d", number)
			case ok && offset != sent.offset:
				findings = note(findings, partition, offset, errMoved, "record %d was acknowledged at offset %d", number, sent.offset)
			}
		}
	}
	return errors.Join(findings...)
}

func note(findings []error, partition int32, offset int64, kind error, format string, args ...any) []error {
	if len(findings) == maxFindings {
		return findings
	}
	return append(findings, fmt.Errorf("partition %d, offset %d: %w: %s", partition, offset, kind, fmt.Sprintf(format, args...)))
}
