package replica_test

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/cluster"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/tier"
)

// A manifest stands for its segments' objects too. None is ever deleted.
type manifest struct {
	pointer  meta.Pointer
	previous string
	segments []span
	entries  []entry // by offset, as in files

	committed bool // by etcd
	disowned  bool // its writer was told that it was not
}

type span struct{ base, end int64 }

// cold is a log's part in the bucket.
type cold struct {
	manifest  *manifest // the last committed one that it has read
	covered   int64
	uploading bool
	refused   tier.State // in which etcd last refused a pointer
}

func (l *log) movePointer(p tier.Pointer) {
	if p.Sequence > l.Pointer.Sequence {
		l.Pointer, l.stirred = p, true
		l.load()
	}
}

// load reads the committed manifest, and lets the log evict what that covers.
func (l *log) load() {
	if l.Pointer.Manifest == "" {
		return
	}
	l.p.after(l.p.latency(), l.p, func() {
		l.manifest, l.stirred = l.p.bucket[l.Pointer.Manifest], true
		if !l.offline && (l.Pointer.End <= l.Start || l.holdsTieredEnd()) {
			l.covered = l.Pointer.End
		}
	})
}

// readCold returns entries, by offset, that end with the segment which holds offset.
func (l *log) readCold(offset int64) []entry {
	if m := l.manifest; m != nil {
		for _, s := range m.segments {
			if s.base <= offset && offset < s.end {
				l.p.reach(readCold)
				return m.entries[:s.end]
			}
		}
	}
	return nil
}

func (l *log) holdsTieredEnd() bool {
	if l.end() < l.Pointer.End {
		return false
	}
	own := l.epochAt(l.Pointer.End - 1)
	return own == noEpoch || own == l.Pointer.LastEpoch
}

// review is the cold tier's rule 7. A running follower need not have reached the tiered end.
func (l *log) review(mustReach bool) {
	tiered := l.Pointer.End
	switch {
	case l.offline:
	case l.end() < l.Start, l.Start < tiered && (mustReach || l.end() >= tiered) && !l.holdsTieredEnd():
		l.restart()
	case tiered <= l.end():
		l.commit(max(l.Start, tiered))
	default:
		l.commit(l.Start)
	}
}

// restart takes the log offline, and then begins it at the tiered end or the log start.
func (l *log) restart() {
	l.offline, l.covered, l.replicas.End = true, 0, 0
	l.p.after(l.p.latency(), l.p, func() {
		entries := slices.Repeat([]entry{{epoch: noEpoch}}, int(l.Start))
		if m := l.p.bucket[l.Pointer.Manifest]; m != nil && l.Start <= l.Pointer.End {
			entries = slices.Clone(m.entries)
			l.p.reach(restartedAtTieredEnd)
		} else {
			l.p.reach(restartedAtLogStart)
		}
		end := int64(len(entries))
		l.p.note("broker %d drops its log and begins again at %d", l.p.id, end)
		*l.files = files{entries: entries, bases: []int64{end}, synced: end}
		l.offline, l.committed, l.checked, l.stirred = false, 0, 0, true
		l.review(true)
		l.load()
	})
}

func (l *log) raiseStart(start int64) {
	if start <= l.Start {
		return
	}
	l.Start, l.stirred = start, true
	l.review(l.Leader)
	l.dropDeleted()
}

func (l *log) dropDeleted() {
	start := l.Start
	if l.offline {
		return
	}
	if start >= l.end() {
		l.roll()
	}
	l.drop(start)
	// The epochs that wrote only below the log start are forgotten.
	for offset := range l.passed(l.epochAt(min(start, l.end()-1)) - 1) {
		l.entries[offset].epoch = noEpoch
	}
}

// DeleteBefore returns at once, and leaves the commit to a task.
func (l *log) DeleteBefore(_ context.Context, offset int64) (int64, error) {
	p, epoch := l.p, l.Epoch
	if err := l.leads(epoch); err != nil || offset <= l.Start {
		return l.Start, err
	}
	if offset > l.committed {
		return 0, kerr.OffsetOutOfRange
	}
	p.note("broker %d deletes before %d, in epoch %d", p.id, offset, epoch)
	p.spawn(mandate{epoch: epoch, impatient: p.chance(30)}, func() {
		switch err := p.CommitLogStart(p.ctx, logID.TopicID, 0, epoch, offset); {
		case err == nil && p.state().LogStart < offset:
			p.fail("broker %d is told that the log starts at %d, and it starts at %d", p.id, offset, p.state().LogStart)
		case err == nil:
			l.raiseStart(offset)
		case errors.Is(err, cluster.ErrFenced):
			p.reach(fencedLogStart)
		}
	})
	return 0, errPending
}

// uploadable returns the closed, durable and committed segments from the tiered end on.
func (l *log) uploadable() (spans []span) {
	from := max(l.Pointer.End, l.Start)
	for i, end := range l.bases[1:] {
		if from < end && end <= min(l.synced, l.committed) {
			spans = append(spans, span{max(from, l.bases[i]), end})
		}
	}
	return spans
}

func (l *log) considerUpload() {
	if l.uploading || !l.Leader || l.offline || l.refused == l.State {
		return
	}
	spans := l.uploadable()
	if len(spans) == 0 {
		return
	}
	p, state, next := l.p, l.State, l.nextManifest(spans)
	p.note("broker %d uploads %v under manifest %s, in epoch %d", p.id, spans, next.pointer.Manifest, state.Epoch)
	p.reachIf(spans[0].base == l.Pointer.End && !slices.Contains(l.bases, spans[0].base), uploadedFromTheMiddle)
	p.reachIf(spans[0].base > l.Pointer.End, uploadedFromTheLogStart)
	l.uploading = true
	p.spawn(mandate{epoch: state.Epoch, impatient: p.chance(30)}, func() {
		if p.sleep(p.latency()) == nil && !p.dropped() {
			l.commitManifest(state, next)
		}
		l.uploading, l.stirred = false, true
	})
}

func (l *log) nextManifest(spans []span) *manifest {
	end, name := spans[len(spans)-1].end, strconv.Itoa(len(l.p.bucket)+1)
	next := &manifest{
		pointer:  meta.Pointer{Manifest: name, Sequence: l.Pointer.Sequence + 1, End: end, LastEpoch: l.epochAt(end - 1)},
		previous: l.Pointer.Manifest, entries: slices.Clone(l.entries[:end]),
	}
	if last := l.p.bucket[l.Pointer.Manifest]; last != nil {
		next.segments = slices.DeleteFunc(slices.Clone(last.segments), func(s span) bool { return s.end <= l.Start })
		for _, s := range next.segments {
			copy(next.entries[s.base:], last.entries[s.base:s.end])
		}
	}
	next.segments = append(next.segments, spans...)
	l.p.bucket[name] = next
	return next
}

// commitManifest repeats a commit until its outcome is known, as a remote.Writer does.
func (l *log) commitManifest(state tier.State, next *manifest) {
	for p, again := l.p, false; !p.dead; again = true {
		err := p.CommitPointer(p.ctx, logID.TopicID, 0, state.Epoch, meta.Pointer(state.Pointer), next.pointer)
		switch {
		case err == nil && !next.committed:
			p.fail("broker %d is told that manifest %s is committed, and it is not", p.id, next.pointer.Manifest)
			return
		case err == nil:
			p.reachIf(again, settledPointer)
			l.movePointer(tier.Pointer(next.pointer))
			return
		case errors.Is(err, cluster.ErrOvertaken):
			p.reach(overtakenPointer)
			l.refused = state
			return
		case errors.Is(err, cluster.ErrFenced):
			// A repeated call cannot speak for the one before, if a later commit hides it.
			if next.disowned = true; next.committed && (!again || stateIn(p.view).Pointer == next.pointer) {
				p.fail("broker %d is told that manifest %s is not committed, and it is", p.id, next.pointer.Manifest)
			}
			p.reach(fencedPointer)
			l.refused = state
			return
		}
	}
}
