package manifest_test

import (
	"math"
	"testing"

	"pgregory.net/rapid"

	"github.com/firn/firn/tier/internal/manifest"
)

// pieces is a log that grows by one segment at a time, and is merged as planned.
type pieces struct {
	*bucket
	limits manifest.MergeLimits
	// expiry holds, by offset, the time by which retention would take each piece if none were merged.
	expiry                 []int64
	written, copied, reads int64
}

func (p *pieces) upload(bytes, newest int64) {
	e, base := p.head.Edit(1), p.head.End
	s := manifest.Entry{Name: manifest.SegmentName(base, 1), Segments: 1, Base: base, End: base + 1, Bytes: bytes, Newest: newest}
	e.Append(s)
	p.commit(e)
	if base > 0 {
		newest = max(newest, p.expiry[base-1])
	}
	p.segments, p.expiry, p.written = append(p.segments, s), append(p.expiry, newest), p.written+bytes
}

func (p *pieces) merge(quiet bool) {
	for {
		plan, err := p.head.PlanMerge(p.limits, func(page manifest.Entry) (manifest.Entries, error) {
			p.reads++
			return p.read(page)
		})
		if must(p.t, err); plan.Run == nil || plan.IfQuiet && !quiet {
			return
		}
		merged := plan.Run.Sum()
		merged.Name, merged.Segments = manifest.SegmentName(merged.Base, 1), 1
		for _, e := range plan.Run {
			merged.Merges = max(merged.Merges, e.Merges+1)
		}
		p.copied += merged.Bytes
		if merged.Bytes > p.limits.Bytes || merged.Merges > manifest.MaxMerges || len(plan.Run) < 4 || len(plan.Run) > 64 {
			p.t.Fatalf("%d segments become %+v", len(plan.Run), merged)
		}
		p.exchange(manifest.Swap{Old: plan.Run, New: manifest.Entries{merged}})
		p.head.Merged = plan.Merged
	}
}

func TestMergingKeepsWithinItsBounds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := &pieces{bucket: newBucket(t), limits: manifest.MergeLimits{
			Bytes: rapid.SampledFrom([]int64{500, 5000, 1 << 20}).Draw(t, "bytes"), Span: rapid.SampledFrom([]int64{30, 300, 1 << 40}).Draw(t, "span"),
		}}
		var now int64
		for range rapid.IntRange(1, 12).Draw(t, "spells") {
			bytes, step := rapid.SampledFrom([]int64{1, 10, 100, 2000}).Draw(t, "size"), rapid.Int64Range(-2, 10).Draw(t, "step")
			keepsUp := rapid.Bool().Draw(t, "keeps up")
			for range rapid.SampledFrom([]int{1, 3, 5, 20, 130}).Draw(t, "pieces") {
				now = max(0, now+step)
				if p.upload(bytes, now); keepsUp {
					p.merge(false)
				}
			}
			p.merge(rapid.Bool().Draw(t, "quiet"))
		}
		if p.check(); p.copied > manifest.MaxMerges*p.written {
			t.Fatalf("%d bytes are copied for %d", p.copied, p.written)
		}
		for _, e := range p.segments {
			if delay := e.Newest - p.expiry[e.Base]; delay > manifest.MaxMerges*p.limits.Span {
				t.Fatalf("offset %d expires %d later", e.Base, delay)
			}
		}
	})
}

func TestADayOfFiveSecondPiecesBecomesAFewObjectsAndNoPageIsRead(t *testing.T) {
	p := &pieces{bucket: newBucket(t), limits: manifest.MergeLimits{Bytes: 32 << 20, Span: math.MaxInt64}}
	for i := range int64(24 * 720) {
		p.upload(100, i*5000)
		if p.merge(false); len(p.segments) > 67 {
			t.Fatalf("after %d pieces there are %d segments", i+1, len(p.segments))
		}
	}
	if final := p.segments[0]; final.End < 8000 || p.head.Merged < final.End || p.reads > 0 {
		t.Fatalf("the first is %+v, all is merged below %d, and %d pages were read", final, p.head.Merged, p.reads)
	}
}

func TestMergingLeavesWhatIsDeletedOrCompacted(t *testing.T) {
	for name, mark := range map[string]func(*manifest.Manifest){
		"deleted":   func(m *manifest.Manifest) { m.Start = 5 },
		"compacted": func(m *manifest.Manifest) { m.Compaction.Gaps = 5 },
	} {
		p := &pieces{bucket: newBucket(t), limits: manifest.MergeLimits{Bytes: 1000}}
		for range 10 {
			p.upload(1, 0)
		}
		mark(p.head)
		if p.merge(true); len(p.segments) != 6 || p.segments[5].Base != 5 {
			t.Errorf("%s: %+v", name, p.segments)
		}
	}
}
