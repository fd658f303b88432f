package tier

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/store"
)

// listPageSize is small, so that a log of a few hundred segments takes many pages.
const listPageSize = 20

func (l *link) ListPage(ctx context.Context, dir, stem, cursor string) (page []store.Object, next string, err error) {
	err = l.call(ctx, "list", dir+stem, func() error {
		for _, key := range slices.Sorted(maps.Keys(l.objects)) {
			if len(page) == listPageSize {
				next = page[len(page)-1].Key
				break
			}
			if key > cursor && strings.HasPrefix(key, dir+stem) {
				page = append(page, store.Object{Key: key})
			}
		}
		return nil
	})
	return page, next, err
}

// longLog leaves the rig stopped, with a manifest that has pages.
func (r *rig) longLog() {
	r.fill(400)
	r.makeCold()
	r.stop()
}

func TestALongLogCommitsBeforeItHasBeenListed(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.longLog()
		var pages, pagesBefore int // guarded by the cloud's lock
		dir := r.dirs[orders]
		r.inject(func(op, key string) error {
			if op == "list" && key == dir {
				pages++
			} else if op == "put" && strings.HasPrefix(key, dir+manifest.Stem) && pagesBefore == 0 {
				pagesBefore = pages + 1
			}
			return nil
		})
		r.start()
		r.fill(2)
		settle()
		r.locked(func() {
			if pagesBefore == 0 || pagesBefore > 5 || pages < 800/listPageSize {
				t.Errorf("the first commit came before page %d of %d", pagesBefore, pages)
			}
		})
		r.verify()
	})
}

func TestASurveyBetweenCommitsTakesOnlyOrphans(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.longLog()
		r.locked(func() { r.objects[r.dirs[orders]+manifest.SegmentName(130, 0)+".log"] = []byte("x") })
		r.start()
		for i := range int64(100) {
			r.fill(2)
			r.deleteBefore(i)
			pass(2 * latency)
		}
		settle()
		equal(t, "orphans", len(r.orphans()), 0)
		equal(t, "warnings", r.warnings.String(), "")
		r.verify()
	})
}

func TestALongLogWritesNothingOnceEtcdHasGoneBack(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.longLog()
		r.locked(func() { r.objects[r.dirs[orders]+manifest.Stem+"0.9999-0123456789abcdef.json"] = []byte("x") })
		puts := r.count("put")
		r.start()
		r.fill(2)
		settle()
		mentions(t, r.engine.Err(), "restored from a backup")
		equal(t, "puts", r.count("put"), puts)
		r.kill()
	})
}

func TestASurveyWhosePageFailsBeginsAgain(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.longLog()
		dir, pages := r.dirs[orders], 0
		r.locked(func() { r.objects[dir+manifest.SegmentName(130, 0)+".log"] = []byte("x") })
		r.inject(func(op, key string) error {
			if op == "list" && key == dir {
				if pages++; pages == 10 {
					return errDown
				}
			}
			return nil
		})
		r.start()
		settle()
		equal(t, "orphans", len(r.orphans()), 0)
		r.verify()
	})
}

func TestASurveyThatKeepsFailingBacksOffAndWarnsOnce(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.longLog()
		dir, pages := r.dirs[orders], 0
		r.inject(func(op, key string) error {
			if op == "list" && key == dir {
				if pages++; pages%2 == 0 {
					return errDown
				}
			}
			return nil
		})
		r.start()
		pass(time.Minute)
		equal(t, "warnings", strings.Count(r.warnings.String(), "cannot tidy"), 1)
		r.locked(func() { equal(t, "it has backed off", pages < 100, true) })
	})
}

func TestAHoleInALongLogSlowsNoSurvey(t *testing.T) {
	simulate(t, segmentPerBatch(), func(t *testing.T, r *rig) {
		r.longLog()
		lost := r.keys(".log")[3]
		r.locked(func() { delete(r.objects, lost) })
		r.start()
		pass(time.Minute)
		mentions(t, r.log.Status().Err, "lacks objects")
		r.deleteBefore(r.end())
		equal(t, "the fault", r.log.Status().Err, nil)
		equal(t, "segments left", len(r.keys(".log")), 0)
		equal(t, "warnings", strings.Count(r.warnings.String(), "cannot tidy"), 1)
	})
}
