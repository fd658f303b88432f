package config

import (
	"math"
	"time"

	"github.com/firn/firn/retention"
)

// mergeShare says by what part of its limit merging may put off a topic's deletion or compaction.
const mergeShare = 10

// mergeBytes is half of that share, as size retention can overshoot by an object at
// each end of the cold tier.
func (v topicView) mergeBytes() int64 {
	bytes := v.get("segment.bytes").int64()
	if limit := v.policy().Bytes; limit != retention.Unlimited {
		return min(bytes, limit/mergeShare/2)
	}
	return bytes
}

func (v topicView) mergeDelay() time.Duration {
	p, limit := v.policy(), time.Duration(math.MaxInt64)
	if p.Age != retention.Unlimited {
		limit = p.Age
	}
	if p.Compaction != nil {
		limit = min(limit, p.Compaction.MaxLag)
	}
	return limit / mergeShare
}
