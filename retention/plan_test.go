package retention

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/firn/firn/tier"
)

var (
	now     = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	forever = Policy{Age: Unlimited, Bytes: Unlimited, LocalAge: Unlimited, LocalBytes: Unlimited, Tiered: true}
)

// logOf returns a leader's log of segments with ten offsets and a hundred bytes
// each, whose ages are given in hours. The first cold of them are evicted, and
// all but the last are uploaded.
func logOf(cold int, hours ...int) tier.Layout {
	var extents []tier.Extent
	for i, h := range hours {
		at := now.Add(-time.Duration(h) * time.Hour)
		extents = append(extents, tier.Extent{Base: int64(i) * 10, End: int64(i+1) * 10, Bytes: 100, Newest: at, Written: at})
	}
	end := int64(len(hours)) * 10
	return tier.Layout{
		Leader: true, HighWatermark: end, Evictable: end - 10, Cold: extents[:cold], Local: extents[cold:],
		Begun: now, MaxAge: 7 * 24 * time.Hour,
	}
}

func TestPlan(t *testing.T) {
	const h = time.Hour
	type P = *Policy
	type L = *tier.Layout
	for name, c := range map[string]struct {
		change func(P, L)
		want   plan
	}{
		"no limit":                       {func(P, L) {}, plan{}},
		"age in the cold tier":           {func(p P, _ L) { p.Age = 8 * h }, plan{deleteBefore: 10}},
		"age stops at a survivor":        {func(p P, _ L) { p.Age = 5 * h }, plan{deleteBefore: 20}},
		"age takes the active segment":   {func(p P, _ L) { p.Age = 0 }, plan{deleteBefore: 50}},
		"size keeps at least the limit":  {func(p P, _ L) { p.Bytes = 201 }, plan{deleteBefore: 20}},
		"size at the limit exactly":      {func(p P, _ L) { p.Bytes = 200 }, plan{deleteBefore: 30}},
		"size counts uploads once":       {func(p P, _ L) { p.Bytes = 500 }, plan{}},
		"one limit clears the other":     {func(p P, _ L) { p.Bytes, p.Age = 200, 5*h }, plan{deleteBefore: 40}},
		"only what is committed":         {func(p P, l L) { p.Age, l.HighWatermark = 0, 39 }, plan{deleteBefore: 30}},
		"only the leader deletes":        {func(p P, l L) { p.Age, l.Leader = 0, false }, plan{}},
		"a follower rolls and evicts":    {func(p P, l L) { p.LocalBytes, l.Leader, l.Begun = 200, false, now.Add(-l.MaxAge) }, plan{roll: true, evictBefore: 30}},
		"deletion awaits no upload":      {func(p P, l L) { p.Bytes, l.Evictable = 100, 0 }, plan{deleteBefore: 40}},
		"local size":                     {func(p P, _ L) { p.LocalBytes = 200 }, plan{evictBefore: 30}},
		"local age":                      {func(p P, _ L) { p.LocalAge = h }, plan{evictBefore: 40}},
		"eviction awaits the upload":     {func(p P, l L) { p.LocalBytes, l.Evictable = 0, 35 }, plan{evictBefore: 30}},
		"a local topic has no eviction":  {func(p P, _ L) { p.LocalBytes, p.Tiered = 0, false }, plan{}},
		"the future does not hold disk":  {func(p P, l L) { p.LocalAge, l.Local[0].Newest = h, now.Add(h) }, plan{evictBefore: 40}},
		"a quiet segment rolls":          {func(_ P, l L) { l.Begun = now.Add(-l.MaxAge) }, plan{roll: true}},
		"an empty one stays":             {func(p P, l L) { *l, p.Age = tier.Layout{Leader: true, Local: []tier.Extent{{}}}, 0 }, plan{}},
		"local age rolls":                {func(p P, l L) { p.LocalAge, l.Begun = 20*h, now.Add(-20*h) }, plan{roll: true}},
		"local age rolls after a minute": {func(p P, l L) { p.LocalAge, l.Begun, l.Evictable = 0, now.Add(-59*time.Second), 0 }, plan{}},
		"an offline log":                 {func(p P, l L) { p.Age, l.Local = 0, nil }, plan{}},
	} {
		policy, log := forever, logOf(2, 9, 7, 3, 6, 1)
		c.change(&policy, &log)
		if got := policy.plan(log, now); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestDeletionIsTheSameWhicheverTierHoldsTheRecords(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hours := rapid.SliceOfN(rapid.IntRange(0, 10), 1, 12).Draw(t, "ages")
		policy := forever
		policy.Bytes = rapid.Int64Range(Unlimited, 1200).Draw(t, "bytes")
		policy.Age = time.Duration(rapid.IntRange(0, 11).Draw(t, "age")) * time.Hour

		end := policy.plan(logOf(0, hours...), now).deleteBefore
		if cold := policy.plan(logOf(rapid.IntRange(0, len(hours)-1).Draw(t, "cold"), hours...), now).deleteBefore; cold != end {
			t.Fatalf("deletes up to %d when local, and %d when tiered", end, cold)
		}
		for i, age := range hours[:min(int(end/10)+1, len(hours))] {
			due := time.Duration(age)*time.Hour > policy.Age || policy.Bytes >= 0 && int64(len(hours)-i-1)*100 >= policy.Bytes
			if deleted := i < int(end/10); deleted != due {
				t.Fatalf("segment %d: deleted is %v", i, deleted)
			}
		}
	})
}

func TestShortage(t *testing.T) {
	for _, c := range []struct{ total, free, reserved, want int64 }{
		{total: 1000, free: 100, reserved: 10, want: 0},
		{total: 1000, free: 70, reserved: 10, want: 30},
		{total: 1000, free: 150, reserved: 100, want: 50},
		{total: 1000, free: 1000, reserved: 1 << 62, want: 1000},
	} {
		if got := shortage(tier.Disk{Total: c.total, Free: c.free, Reserved: c.reserved}, 90); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestPressureEvictsTheOldestUploadedSegmentsOfAllLogs(t *testing.T) {
	roomy, tight := tier.Disk{Total: 1000, Free: 50, Reserved: 10}, tier.Disk{Total: 1000, Free: 15, Reserved: 10}
	logs := []tier.Layout{logOf(0, 9, 5, 1), logOf(0, 7, 6, 4, 2), logOf(0, 20, 20)}
	logs[2].Evictable = 0
	for _, log := range logs {
		log.Local[len(log.Local)-1].Bytes = minRollBytes
	}
	for _, c := range []struct {
		disk  tier.Disk
		bytes int64
		want  []plan
	}{
		{roomy, 1, []plan{{evictBefore: 10}, {}, {}}},
		{roomy, 300, []plan{{evictBefore: 10}, {evictBefore: 20}, {}}},
		{roomy, 900, []plan{{evictBefore: 20}, {evictBefore: 30}, {}}},
		{tight, 500, []plan{{evictBefore: 20}, {evictBefore: 30}, {}}},
		{tight, 900, []plan{{evictBefore: 20, roll: true}, {evictBefore: 30}, {}}},
	} {
		if got := relieve(c.disk, c.bytes, logs, []bool{true, false, true}); !slices.Equal(got, c.want) {
			t.Errorf("%d bytes from %+v: got %+v, want %+v", c.bytes, c.disk, got, c.want)
		}
	}
}
