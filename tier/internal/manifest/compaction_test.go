package manifest

import (
	"testing"

	"pgregory.net/rapid"
)

func TestAGraceIsNeverCutShortAndAlwaysEnds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var c Compaction
		var begun []Grace
		var now int64
		age := rapid.Int64Range(0, 1000).Draw(t, "age")
		for end := range rapid.Int64Range(1, 100).Draw(t, "graces") {
			now += rapid.Int64Range(0, 100).Draw(t, "pause")
			c = c.WithPurged(c.Expired(now))
			for _, g := range begun {
				if purged := g.End <= c.Purged; purged && now < g.Horizon || !purged && now > g.Horizon+age {
					t.Fatalf("at %d, %+v has come of %+v", now, c, g)
				}
			}
			begun = append(begun, Grace{End: end + 1, Horizon: now + age})
			if c = c.WithGrace(begun[end]); len(c.Graces) > maxGraces || c.Graced() != end+1 {
				t.Fatalf("got %+v", c)
			}
		}
	})
}
