package tier

import (
	"cmp"
	"errors"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/firn/firn/tier/internal/remote"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/store"
)

// Faults is what stands between an Engine and its bucket right now.
type Faults struct {
	// Bucket is why it cannot be used at all.
	Bucket Fault
	// Limited is set while an upload waits for the rate limit.
	Limited bool
	// Uploads has the latest failure of each log that cannot upload.
	Uploads map[ID]Fault
	// Unreadable has a fault for each object that could not be read in the last
	// minute and has not been since, and for a manifest that is lost.
	Unreadable map[ID][]Fault
	// Damage has the objects that were read twice and found lost, and are not mended yet.
	Damage map[ID][]Damage
}

// Damage is an object that the bucket has lost, or holds wrongly.
type Damage struct {
	Key string
	// The offsets that the bucket cannot serve lie in [From, To).
	From, To int64
	Err      error
	// Unmended says why it has not been replaced.
	Unmended error
	// Holding is set while it keeps segments on this broker's disk.
	Holding bool
}

// A Fault is an error in dealing with the bucket. It is zero if there is none.
type Fault struct {
	Err error
	// Reason is one of [store.Reason], damaged or wrong_bucket.
	Reason string
	// At is when an upload failed. It is zero in other faults.
	At time.Time
}

// Faults does no I/O.
func (e *Engine) Faults() Faults {
	f := Faults{Limited: e.uploadLimit.Waiting(), Uploads: map[ID]Fault{}, Unreadable: map[ID][]Fault{}, Damage: map[ID][]Damage{}}
	if err := e.bucket.Err(); err != nil {
		f.Bucket = Fault{Err: err, Reason: reasonOf(err)}
	}
	byKey, byDir := e.cache.Unreadable(), map[string][]error{}
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		if dir, _ := path.Split(key); !e.scrubber.forgiven(key) {
			byDir[dir] = append(byDir[dir], byKey[key])
		}
	}
	for _, l := range e.openLogs() {
		l.mu.Lock()
		load, upload := l.troubles[loading], l.troubles[uploading]
		if damage := l.damage(); len(damage) > 0 {
			f.Damage[l.id] = damage
		}
		l.mu.Unlock()
		// No upload is tried while the log cannot be loaded.
		if err := cmp.Or(load.err, upload.err); err != nil {
			f.Uploads[l.id] = Fault{err, reasonOf(err), cmp.Or(load.at, upload.at)}
		}
		unreadable := byDir[l.objects]
		if remote.Lost(load.err) {
			unreadable = append(unreadable, load.err)
		}
		for _, err := range unreadable {
			f.Unreadable[l.id] = append(f.Unreadable[l.id], Fault{Err: err, Reason: reasonOf(err)})
		}
	}
	return f
}

// damage lists the wounds that are proved, by offset. The caller holds l.mu.
func (l *Log) damage() (damage []Damage) {
	start := l.state.Start
	for _, w := range l.wounds {
		if f := w.found; f != nil && !w.below(start) && (w.offset != atManifest || f.Key == l.objects+l.state.Pointer.Manifest) {
			damage = append(damage, Damage{f.Key, max(f.From, start), max(f.To, start), f.Err, w.unmended, w.holds()})
		}
	}
	slices.SortFunc(damage, func(a, b Damage) int { return cmp.Compare(a.From, b.From) })
	return damage
}

// lost also takes in a reader's error for an object that ends too soon.
func lost(err error) bool { return remote.Lost(err) || errors.Is(err, store.ErrShort) }

func reasonOf(err error) string {
	switch _, corrupt := errors.AsType[*segment.CorruptError](err); {
	case errors.Is(err, remote.ErrWrongBucket), errors.Is(err, remote.ErrSuperseded):
		return "wrong_bucket"
	case corrupt, errors.Is(err, store.ErrShort):
		return "damaged"
	default:
		return store.Reason(err)
	}
}
