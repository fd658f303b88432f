package config

import (
	"math"
	"testing"
	"time"
)

func TestMergingTakesATenthOfTheLimitsThatApply(t *testing.T) {
	const unbounded = time.Duration(math.MaxInt64 / 10)
	for settings, want := range map[string]struct {
		bytes int64
		delay time.Duration
	}{
		"retention.ms=-1 segment.bytes=2000000":                         {2000000, unbounded},
		"retention.ms=60000 retention.bytes=2000":                       {100, 6 * time.Second},
		"cleanup.policy=compact retention.ms=60000 retention.bytes=200": {1 << 30, unbounded},
		"cleanup.policy=compact,delete max.compaction.lag.ms=10000":     {1 << 30, time.Second},
	} {
		log := load(t).Topic(pairs(settings)).Log
		equal(t, log.MergeBytes, want.bytes)
		equal(t, log.MergeDelay, want.delay)
	}
}
