package history

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
)

// What a check can find.
var (
	ErrLost      = errors.New("lost")
	ErrRepeated  = errors.New("repeated")
	ErrReordered = errors.New("reordered")
	ErrChanged   = errors.New("changed")
	ErrAborted   = errors.New("aborted read")
	ErrTorn      = errors.New("torn transaction")
	ErrBackwards = errors.New("backwards")
)

// maxFindings of a kind in a log keep a report readable when one fault spoils it all.
const maxFindings = 3

// Check returns all that is wrong with the logs, once their clients have stopped.
func Check(logs []*Log) error {
	shown := map[*Txn]bool{}
	for _, l := range logs {
		for _, p := range l.Passes {
			for _, s := range p.Seen {
				if w := l.write(s); w != nil && w.Txn != nil && p.Isolated {
					shown[w.Txn] = true
				}
			}
		}
	}
	var findings []error
	for _, l := range logs {
		c := checker{Log: l, shown: shown, counts: map[error]int{}}
		c.place()
		c.checkOrder()
		for _, p := range l.Passes {
			c.checkPass(p)
			c.checkResumption(p)
		}
		c.checkMarks()
		findings = append(findings, c.findings...)
	}
	return errors.Join(findings...)
}

// write returns what was sent for a record to be seen so, or nil.
func (l *Log) write(s Sighting) *Write {
	if s.Number < 0 || int(s.Number) >= len(l.Writes) || l.Writes[s.Number].Digest != s.Digest {
		return nil
	}
	return &l.Writes[s.Number]
}

type checker struct {
	*Log
	shown map[*Txn]bool // to a read_committed reader, in any log

	// due is what every reader is owed, by offset: each record that was acknowledged
	// or seen, unless its transaction did not commit.
	due    []placed
	latest map[string]placed // of those, by key

	findings []error
	counts   map[error]int
}

type placed struct {
	*Write
	number int32
	offset int64
}

func (c *checker) found(kind error, format string, args ...any) {
	if c.counts[kind]++; c.counts[kind] <= maxFindings {
		c.findings = append(c.findings, fmt.Errorf("%s: %w: %s", c.Name, kind, fmt.Sprintf(format, args...)))
	}
}

// committed takes a transaction in doubt for committed once any of it has shown.
func (c *checker) committed(w *Write) bool {
	return w.Txn == nil || w.Txn.Outcome == Committed || w.Txn.Outcome == InDoubt && c.shown[w.Txn]
}

// place holds all answers to one offset for each record, and one record for each offset.
func (c *checker) place() {
	offsets, numbers := slices.Repeat([]int64{Unknown}, len(c.Writes)), map[int64]int32{}
	enter := func(witness string, number int32, offset int64) {
		if other, taken := numbers[offset]; taken && other != number {
			c.found(ErrChanged, "offset %d holds record %d, and for %s record %d", offset, other, witness, number)
		}
		if was := offsets[number]; was != Unknown && was != offset {
			c.found(ErrRepeated, "record %d is at offset %d, and for %s at %d", number, was, witness, offset)
			return
		}
		offsets[number], numbers[offset] = offset, number
	}
	for number, w := range c.Writes {
		if w.Offset != Unknown {
			enter(w.Writer, int32(number), w.Offset)
		}
	}
	for _, p := range c.Passes {
		for _, s := range p.Seen {
			if c.write(s) == nil {
				c.found(ErrChanged, "%s got a record at offset %d that was never sent so", p.Reader, s.Offset)
			} else {
				enter(p.Reader, s.Number, s.Offset)
			}
		}
	}

	for number, offset := range offsets {
		if w := &c.Writes[number]; offset != Unknown && c.committed(w) {
			c.due = append(c.due, placed{w, int32(number), offset})
		}
	}
	slices.SortFunc(c.due, func(a, b placed) int { return cmp.Compare(a.offset, b.offset) })
	c.latest = map[string]placed{}
	for _, d := range c.due {
		c.latest[d.Key] = d
	}
}

// checkOrder holds each writer's records to the order of their sending, and copies
// to that of their originals.
func (c *checker) checkOrder() {
	last, source := map[string]int32{}, int64(0)
	for _, d := range c.due {
		if d.number < last[d.Writer] {
			c.found(ErrReordered, "record %d of %s, at offset %d, follows its record %d", d.number, d.Writer, d.offset, last[d.Writer])
		}
		switch {
		case !c.Copy:
		case d.Source < source:
			c.found(ErrRepeated, "offset %d is another copy of %d", d.offset, d.Source)
		case d.Source > source:
			c.found(ErrLost, "offset %d is a copy of %d, and there is none of %d", d.offset, d.Source, source)
		}
		last[d.Writer], source = d.number, d.Source+1
	}
}

// checkPass holds a reader's records to what was due between its offsets.
func (c *checker) checkPass(p *Pass) {
	next := p.From
	for _, s := range p.Seen {
		if s.Offset < next {
			c.found(ErrBackwards, "%s asked for offset %d, and got %d", p.Reader, next, s.Offset)
		}
		c.checkSkipped(p, next, s.Offset)
		next = s.Offset + 1

		switch w := c.write(s); {
		case w == nil:
		case !c.committed(w) && p.Isolated:
			c.found(ErrAborted, "%s got offset %d, of %s", p.Reader, s.Offset, w.Txn.Name)
		case c.Compacted && p.Final && c.committed(w):
			c.checkBuried(p, s, c.latest[w.Key])
		}
	}
	if p.Final {
		c.checkSkipped(p, next, math.MaxInt64)
	} else {
		c.checkSkipped(p, next, p.To)
	}
}

// checkSkipped looks at what was due between two offsets, where a reader got nothing.
func (c *checker) checkSkipped(p *Pass, from, to int64) {
	if from >= to {
		return
	}
	at, _ := slices.BinarySearchFunc(c.due, from, func(d placed, offset int64) int { return cmp.Compare(d.offset, offset) })
	for _, d := range c.due[at:] {
		switch {
		case d.offset >= to:
			return
		case c.Compacted && (d.Tombstone || c.latest[d.Key] != d):
		case d.Txn != nil:
			c.found(ErrTorn, "%s did not get offset %d, of %s, which is %s", p.Reader, d.offset, d.Txn.Name, d.Txn.Outcome)
		default:
			c.found(ErrLost, "%s did not get offset %d, record %d of %s", p.Reader, d.offset, d.number, d.Writer)
		}
	}
}

// checkBuried finds a value that has outlived the tombstone of its key.
func (c *checker) checkBuried(p *Pass, s Sighting, latest placed) {
	_, shows := slices.BinarySearchFunc(p.Seen, latest.offset, func(s Sighting, offset int64) int { return cmp.Compare(s.Offset, offset) })
	if latest.Tombstone && !shows && !c.Writes[s.Number].Tombstone {
		c.found(ErrLost, "%s got key %s at offset %d, and not its deletion at %d", p.Reader, latest.Key, s.Offset, latest.offset)
	}
}
