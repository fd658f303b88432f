package group

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// termDelay is how soon a new term's offsets are copied. The last coordinator may have
// left changes unsaved, and terms that begin together share an object.
const termDelay = time.Second

// A backlog knows which partitions have offsets that the bucket lacks. It is safe for
// concurrent use, and its lock is never held across another call.
type backlog struct {
	grown chan struct{}

	mu sync.Mutex
	// uncopied has the partitions with changes that no copy shows, and unsaved those
	// with a copy that is yet to reach the bucket.
	uncopied, unsaved map[int32]arrears
}

// arrears is the oldest change of a partition at some stage.
type arrears struct {
	since   time.Time
	newTerm bool
}

func newBacklog() *backlog {
	return &backlog{grown: make(chan struct{}, 1), uncopied: map[int32]arrears{}, unsaved: map[int32]arrears{}}
}

func (b *backlog) noteChange(partition int32) { b.note(partition, false) }

func (b *backlog) noteTerm(partition int32) { b.note(partition, true) }

func (b *backlog) note(partition int32, newTerm bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, noted := b.uncopied[partition]; !noted || newTerm {
		b.uncopied[partition] = arrears{since: time.Now(), newTerm: newTerm}
	}
	select {
	case b.grown <- struct{}{}:
	default:
	}
}

// due returns when the next copies must be taken, if a change may wait so long, or zero.
// A partition has one copy under way at most, so that they reach the bucket in order.
func (b *backlog) due(wait time.Duration) (first time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for partition, a := range b.uncopied {
		at := a.since.Add(wait)
		if a.newTerm {
			at = a.since.Add(min(wait, termDelay))
		}
		if _, busy := b.unsaved[partition]; !busy && (first.IsZero() || at.Before(first)) {
			first = at
		}
	}
	return first
}

// take returns the partitions to copy now. The caller settles each.
func (b *backlog) take() (partitions []int32) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for partition, a := range b.uncopied {
		if _, busy := b.unsaved[partition]; !busy {
			b.unsaved[partition], partitions = a, append(partitions, partition)
			delete(b.uncopied, partition)
		}
	}
	return partitions
}

// settle ends a partition's copy: it is in the bucket, or another term's to make.
func (b *backlog) settle(partition int32) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.unsaved, partition)
}

// age is that of the oldest change, or zero.
func (b *backlog) age() (age time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, a := range slices.AppendSeq(slices.Collect(maps.Values(b.uncopied)), maps.Values(b.unsaved)) {
		age = max(age, time.Since(a.since))
	}
	return age
}

// noteChange tells the backlog of the first change since a copy began. Later ones cost nothing.
func (m *machine) noteChange() {
	if m.copied {
		m.copied = false
		m.changed()
	}
}

// repeats reports whether a restore would make the same of o as of last. It gives an offset
// a new time, so an idle consumer's commits are no change.
func (o Offset) repeats(last Offset) bool { return o.committedAt(0) == last.committedAt(0) }
