package tier

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/firn/firn/tier/internal/manifest"
)

func extentAt(extents []Extent, offset int64) Extent {
	return extents[slices.IndexFunc(extents, func(e Extent) bool { return e.End > offset })]
}

func TestAProspectOfALongLogReadsFewPagesAndOwnsUpToThoseItCannot(t *testing.T) {
	simulate(t, tiered, func(t *testing.T, r *rig) {
		// The log gets a manifest of one segment for each offset, without those segments.
		const segments = 100_000
		r.append(batchAt(nil, make([]int64, segments)...))
		r.makeCold()
		edit := new(manifest.Manifest).Edit(0)
		for offset := range int64(segments) {
			edit.Append(manifest.Entry{Name: fmt.Sprint(offset), Base: offset, End: offset + 1, Bytes: 10, Newest: offset})
		}
		r.locked(func() {
			for _, page := range edit.Pages {
				r.objects[r.log.objects+page.Name] = page.Data
			}
		})
		r.log.mu.Lock()
		r.log.manifest = edit.Next
		r.log.mu.Unlock()

		for _, offset := range []int64{0, 100, 54_321, segments - 1} {
			gets := r.count("get")
			p := r.log.Prospect(t.Context(), r.cfg, func(Prospect) int64 { return offset })
			r.must(p.FoldErr)
			equal(t, "the extent in focus", extentAt(p.Cold, offset), Extent{Base: offset, End: offset + 1, Bytes: 10, Newest: time.UnixMilli(offset)})
			var bytes int64
			for _, e := range p.Cold {
				bytes += e.Bytes
			}
			equal(t, "bytes", bytes, 10*segments)
			if gets = r.count("get") - gets; gets > 2 || len(p.Cold) > 600 {
				t.Errorf("offset %d takes %d reads and %d extents", offset, gets, len(p.Cold))
			}
		}
		equal(t, "the log's own layout is folded still", extentAt(r.log.Layout().Cold, 54_321).Folded, true)

		answered := make(chan Prospect, 1)
		go func() { answered <- r.log.Prospect(t.Context(), r.cfg, func(Prospect) int64 { return 54_321 }) }()
		synctest.Wait()
		if len(answered) > 0 || !r.log.mu.TryLock() {
			t.Fatal("it does not wait for the store, or holds the log's lock meanwhile")
		}
		r.log.mu.Unlock()
		r.must((<-answered).FoldErr)

		r.inject(storeDown)
		p := r.log.Prospect(t.Context(), r.cfg, func(Prospect) int64 { return 54_321 })
		if e := extentAt(p.Cold, 54_321); !e.Folded || !errors.Is(p.FoldErr, errDown) {
			t.Errorf("without the store it has %+v, and %v", e, p.FoldErr)
		}
	})
}

func TestAProspectSupposesSettingsWithoutApplyingThem(t *testing.T) {
	local := tiered
	local.Tiering = Keep
	simulate(t, local, func(t *testing.T, r *rig) {
		r.fill(7)
		settle()
		supposed, before := local, r.log.Layout()
		supposed.SegmentAge, supposed.Compact = time.Hour, true
		p := r.log.Prospect(t.Context(), supposed, func(p Prospect) int64 { return p.Start })
		equal(t, "the supposed age", p.MaxAge, time.Hour)
		equal(t, "what could be compacted", p.Compactable, before.Local[len(before.Local)-1].Base)
		after := r.log.Layout()
		equal(t, "the real age", after.MaxAge, local.SegmentAge)
		equal(t, "what can be compacted", after.Compactable, 0)
	})
}
