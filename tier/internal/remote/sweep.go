package remote

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/store"
)

// surveyInterval is how often a partition's objects are listed when nothing
// suggests that there is an orphan among them.
const surveyInterval = 6 * time.Hour

// vigil is for how many delays a new leader keeps listing, each time at four times its
// age. Its predecessor may be frozen or cut off, and write on until it learns better.
const vigil = 16

// sweeper is what a Writer knows of objects that are to go.
type sweeper struct {
	condemned []lot // oldest first
	swept     time.Time
	removal   *removal // nil unless one is under way

	born     time.Time
	surveyed time.Time // when the last survey began; zero before the first
	// quiet is when the writes that were given up on can no longer land. A
	// survey is owed until one has begun after it.
	quiet time.Time
	// surveyAt is when to pay that debt. Later failures do not put it off.
	surveyAt time.Time
	// census is the survey of a long log while it is under way, or nil.
	census *census
	// missing says what the last survey found the bucket to lack.
	missing error
}

// lot is objects that nothing has listed since the same moment.
type lot struct {
	due     time.Time
	names   []string
	uploads []store.Upload
}

func (w *Writer) condemn(names []string, uploads []store.Upload) {
	if len(names)+len(uploads) > 0 {
		w.condemned = append(w.condemned, lot{time.Now().Add(w.bucket.cfg.Delay), names, uploads})
	}
}

// expectStrays notes that a write, by this leader or the last, may yet land.
func (w *Writer) expectStrays() {
	w.quiet = time.Now().Add(w.bucket.cfg.Delay)
	if w.surveyAt.IsZero() || w.quiet.Before(w.surveyAt) {
		w.surveyAt = w.quiet
	}
}

// nextSurvey returns when the survey after one that began at last is owed, if one is.
func (w *Writer) nextSurvey(last time.Time) time.Time {
	switch age := last.Sub(w.born); {
	case last.Before(w.quiet):
		return w.quiet
	case age < vigil*w.bucket.cfg.Delay:
		return w.born.Add(min(4*age, vigil*w.bucket.cfg.Delay))
	}
	return time.Time{}
}

// TidyAt returns when Tidy next has work, or the zero time if it has none but
// the routine survey, for which it is enough to call it now and then.
func (w *Writer) TidyAt() time.Time {
	if w.census != nil {
		return w.census.resumeAt
	}
	if w.removal != nil {
		return time.Time{} // Its end asks for a round.
	}
	at := w.sweepAt()
	if at.IsZero() || !w.surveyAt.IsZero() && w.surveyAt.Before(at) {
		return w.surveyAt
	}
	return at
}

// sweepAt spaces sweeps out, so that a busy partition deletes in batches.
func (w *Writer) sweepAt() time.Time {
	if len(w.condemned) == 0 {
		return time.Time{}
	}
	if rested := w.swept.Add(w.bucket.cfg.Delay / 4); rested.After(w.condemned[0].due) {
		return rested
	}
	return w.condemned[0].due
}

// Tidy deletes the objects that have been unlisted for the whole delay, and
// looks for orphans if that is due. It fails while listed objects are missing.
func (w *Writer) Tidy(ctx context.Context) error {
	due := func(at time.Time) bool { return !at.IsZero() && !time.Now().Before(at) }
	mustSurvey := func() bool { return due(w.surveyAt) || time.Since(w.surveyed) > surveyInterval }
	if w.census == nil && !due(w.sweepAt()) && !mustSurvey() {
		return w.missing
	}
	err := w.prepare(ctx)
	if err == nil && w.census != nil {
		return w.continueCensus(ctx)
	}
	if err == nil && due(w.sweepAt()) {
		err = w.sweep(ctx)
	}
	if err == nil && mustSurvey() {
		err = w.survey(ctx)
	}
	if err == nil && w.census != nil {
		return ErrUnfinished
	}
	return cmp.Or(err, w.missing)
}

// outrank commits until a restore would take no manifest among names for the
// highest. Otherwise it could choose one between the sweep's check and its deletion.
func (w *Writer) outrank(ctx context.Context, names []string) error {
	var rival int64
	for _, name := range names {
		origin, _ := manifest.ParseName(name)
		if origin.Epoch != w.epoch || origin.Sequence < max(w.current.Sequence, rival+1) {
			continue
		}
		// Only a write that failed leaves one so high, and most such never land.
		if _, err := w.bucket.get(ctx, w.dir+name); err == nil {
			rival = origin.Sequence
		} else if !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	for !w.proven || w.current.Sequence <= rival {
		if err := w.commit(ctx, w.current.Edit(w.epoch)); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) sweep(ctx context.Context) error {
	if w.removal != nil {
		return w.endRemoval()
	}
	var names []string
	var uploads []store.Upload
	now, lots := time.Now(), 0
	for ; lots < len(w.condemned) && !now.Before(w.condemned[lots].due); lots++ {
		names, uploads = append(names, w.condemned[lots].names...), append(uploads, w.condemned[lots].uploads...)
	}
	if err := w.outrank(ctx, names); err != nil {
		return err
	}
	keys := make([]string, len(names))
	for i, name := range names {
		keys[i] = w.dir + name
	}
	w.beginRemoval(ctx, lots, keys, uploads)
	return w.endRemoval()
}
