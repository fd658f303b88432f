package tier

import (
	"cmp"
	"context"
	"errors"
	"math"
	"path"
	"slices"
	"time"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/remote"
)

const (
	// maxWounds bounds those of one log, and maxTended the logs that see to theirs at once.
	maxWounds = 64
	maxTended = 2

	// The pauses between looks at a wound double. One that keeps segments on disk is
	// looked at more often.
	firstLook, holdingLook, longestLook = time.Second, time.Minute, 10 * time.Minute

	// atManifest stands for the committed manifest where an offset names an object.
	atManifest = -1
)

var (
	errMovedOn   = errors.New("the manifest has changed")
	errNotLeader = errors.New("only the leader writes to the bucket")
)

// A wound is a place in a log's cold tier that is damaged, or is suspected to be. It goes
// by offset and not by object, so it lasts until whatever holds that offset has been
// read and found sound: a repair too is read back before the local copy may go.
type wound struct {
	offset int64
	// found is nil while it is only suspected.
	found *remote.Finding
	// unmended says why it is still there. Unless that is errNoCopy, it keeps the local
	// segments from offset on from being evicted.
	unmended error
	repairs  int
	pause    time.Duration
	lookAt   time.Time
}

func (w wound) holds() bool { return w.offset != atManifest && !errors.Is(w.unmended, errNoCopy) }

func (w wound) covers(offset int64) bool {
	return offset == w.offset || w.found != nil && w.found.Entry.Base <= offset && offset < w.found.Entry.End
}

// below reports whether all that w costs has been deleted.
func (w wound) below(start int64) bool {
	return w.offset != atManifest && w.found != nil && w.found.Entry.End <= start
}

// evictable returns the offset below which segments may be evicted: a sound copy in the
// bucket is part of what covers them. The caller holds l.mu.
func (l *Log) evictable() int64 { return l.unheld(l.covered) }

// unheld lowers limit to the first offset that a wound keeps on disk.
func (l *Log) unheld(limit int64) int64 {
	for _, w := range l.wounds {
		if l.manifest != nil && w.holds() && !w.below(l.state.Start) {
			// What the bucket has compacted must go, or the disk would serve deleted keys.
			limit = min(limit, max(w.offset, l.manifest.Compaction.Gaps))
		}
	}
	return limit
}

// suspect has the object that holds offset checked and, if it is damaged, mended. It does
// no I/O, and reports false if the log has all the wounds that it can keep track of.
func (l *Log) suspect(offset int64) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if slices.ContainsFunc(l.wounds, func(w wound) bool { return w.covers(offset) }) {
		return true
	}
	if len(l.wounds) >= maxWounds {
		// One that nothing can be done about makes way. The next scrub finds it again.
		i := slices.IndexFunc(l.wounds, func(w wound) bool { return w.found != nil && errors.Is(w.unmended, errNoCopy) })
		if i < 0 {
			return false
		}
		l.wounds = slices.Delete(l.wounds, i, i+1)
	}
	w := wound{offset: offset}
	if m := l.manifest; m != nil && l.hot != nil && offset != atManifest {
		// Old damage must not hold up eviction, however long it takes to prove.
		if i := m.Entries.Find(offset); i < len(m.Entries) && m.Entries[i].End <= l.hot.Bounds().Start {
			w.unmended = errNoCopy
		}
	}
	l.wounds = append(l.wounds, w)
	l.engine.scrubber.hurry.Store(true)
	l.woundTask.kick()
	return true
}

// tendWounds looks at those that are due.
func (l *Log) tendWounds() (next time.Time) {
	l.mu.Lock()
	wounds := slices.Clone(l.wounds)
	l.mu.Unlock()
	for _, w := range wounds {
		healed := false
		if !time.Now().Before(w.lookAt) {
			if l.engine.scrubber.tending.Acquire(l.ctx, 1) != nil {
				return time.Time{}
			}
			healed = l.tend(&w)
			l.engine.scrubber.tending.Release(1)
			l.keepWound(w, healed)
		}
		if !healed {
			next = earliest(next, w.lookAt)
		}
	}
	return next
}

func (l *Log) keepWound(w wound, healed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.IndexFunc(l.wounds, func(kept wound) bool { return kept.offset == w.offset })
	if i < 0 {
		return
	}
	held := l.evictable()
	if l.wounds[i] = w; healed {
		l.wounds = slices.Delete(l.wounds, i, i+1)
		l.engine.scrubber.hurry.Store(true)
	}
	if l.evictable() > held || w.offset == atManifest {
		l.changed()
	}
}

// tend takes one look at a wound, mends it if it can, and says when to look again.
func (l *Log) tend(w *wound) (healed bool) {
	defer func() {
		longest := longestLook
		if w.holds() {
			longest = holdingLook
		}
		w.pause = min(max(2*w.pause, firstLook), longest)
		w.lookAt = time.Now().Add(w.pause)
	}()
	found, err := l.examine(l.ctx, *w)
	switch {
	case err != nil:
		if w.found == nil && w.holds() && w.pause < holdingLook && 2*w.pause >= holdingLook && l.ctx.Err() == nil {
			l.logger.Warn("cannot check an object in the bucket that may be damaged; nothing is evicted from there on meanwhile", "offset", w.offset, "error", err)
		}
		return false
	case found == nil:
		if w.found != nil && w.offset != atManifest {
			l.logger.Info("the bucket's damage is gone", "object", w.found.Key)
		}
		return true
	}
	news := w.found == nil || w.found.Key != found.Key
	if w.found = found; news {
		l.engine.scrubber.damage.Add(1)
		l.logger.Error("the bucket has lost or damaged an object", "object", found.Key, "from", found.From, "to", found.To, "error", found.Err)
	}
	last := w.unmended
	if w.unmended = l.mendObject(found); w.unmended == nil {
		if w.found, w.repairs = nil, w.repairs+1; w.repairs == 1 {
			w.pause = 0 // Only once, or a store that spoils every upload would get no rest.
		}
	} else if l.ctx.Err() == nil && (news || errors.Is(w.unmended, errNoCopy) != errors.Is(last, errNoCopy)) {
		l.logger.Warn("cannot mend an object in the bucket", "object", found.Key, "error", w.unmended)
	}
	if 2*w.pause >= holdingLook && w.hopeless() && l.salvage(w) {
		w.unmended = errNoCopy
	}
	return false
}

// mended records that an object has been replaced.
func (l *Log) mended(key string) {
	l.engine.scrubber.mended.Add(1)
	l.engine.scrubber.forgive(key)
	l.logger.Info("replaced a lost or damaged object in the bucket from this broker's copy", "object", key)
}

// examine returns what is wrong with the object that holds a wound's offset, if anything.
// It fails if it cannot tell.
func (l *Log) examine(ctx context.Context, w wound) (*remote.Finding, error) {
	v, in := l.view(), l.engine.bucket.Inspector(l.objects, nil)
	look, listed := v.inspectOffset, func(now *view, f *remote.Finding) bool { return now.lists(ctx, in, f.Entry) }
	switch {
	case v.Pointer.Manifest == "":
		return nil, nil
	case w.offset == atManifest:
		look, listed = v.inspectManifest, func(now *view, _ *remote.Finding) bool { return now.Pointer == v.Pointer }
	case v.manifest == nil:
		return nil, errMovedOn
	default:
		// Objects are missing for good reason from a bucket that is another's now.
		if err := l.engine.bucket.Check(ctx); err != nil {
			return nil, err
		}
	}
	found := look(ctx, in, w)
	switch {
	case found == nil || found == w.found:
		return found, nil
	case !remote.Lost(found.Err):
		return nil, found.Err
	}
	// Only an object that is still listed after it was missed cannot have been swept.
	committed, err := l.committedSequence(ctx)
	if now := l.view(); err != nil || now.Pointer.Sequence < committed || !listed(&now, found) {
		return nil, cmp.Or(err, errMovedOn)
	}
	return found, nil
}

func (v *view) inspectManifest(ctx context.Context, in remote.Inspector, w wound) *remote.Finding {
	found := in.CheckManifest(ctx, v.Pointer.Manifest, v.Start, v.Pointer.End)
	if w.found.Repeats(found) {
		return w.found
	}
	return found
}

// inspectOffset reads a whole segment, unless one block shows that its wound is as it was.
func (v *view) inspectOffset(ctx context.Context, in remote.Inspector, w wound) *remote.Finding {
	offset := max(w.offset, v.Start)
	for e, found := range in.Segments(ctx, v.manifest.Entries, offset, offset+1) {
		if found == nil && w.found != nil && w.found.Entry == e {
			_, found = in.Read(ctx, e, w.found.From, 1)
		}
		switch {
		case w.found.Repeats(found):
			return w.found
		case e.IsPage():
			return found
		}
		return in.ReadAll(ctx, e)
	}
	return nil
}

// lists reports whether the committed manifest is known to lead to an entry.
func (v *view) lists(ctx context.Context, in remote.Inspector, listed manifest.Entry) bool {
	if v.manifest != nil && v.manifest.Name == v.Pointer.Manifest {
		for e := range in.Segments(ctx, v.manifest.Entries, listed.End-1, math.MaxInt64) {
			return e == listed
		}
	}
	return false
}

// heedReaders suspects the objects that consumers and lookups have found lost.
func (e *Engine) heedReaders() {
	byDir := map[string][]int64{}
	for _, key := range e.scrubber.unheard(e.cache.Unreadable()) {
		dir, name := path.Split(key)
		if origin, ok := manifest.ParseName(name); ok {
			byDir[dir] = append(byDir[dir], origin.Base)
		}
	}
	if len(byDir) == 0 {
		return
	}
	for _, l := range e.openLogs() {
		for _, offset := range byDir[l.objects] {
			l.suspect(offset)
		}
	}
}
