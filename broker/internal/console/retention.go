package console

import (
	"maps"
	"math"
	"strings"
	"time"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/config/units"
	"github.com/firn/firn/broker/internal/words"
)

// retention is the limits in force for a topic, each -1 if there is none.
type retention struct {
	Uploading    bool  `json:"uploading"`
	Compacted    bool  `json:"compacted"`
	TotalMs      int64 `json:"retention_ms"`
	TotalBytes   int64 `json:"retention_bytes"`
	LocalMs      int64 `json:"local_retention_ms"`
	LocalBytes   int64 `json:"local_retention_bytes"`
	SegmentBytes int64 `json:"segment_bytes"`
	// Overrides are the settings of the topic itself. The rest are the broker's.
	Overrides map[string]string `json:"overrides"`
}

func retentionOf(t config.Topic, overrides map[string]string) *retention {
	p := t.Policy
	r := &retention{
		Uploading: p.Tiered, Compacted: p.Compaction != nil,
		TotalMs: ageLimit(p.Age), TotalBytes: sizeLimit(p.Bytes), LocalMs: ageLimit(p.LocalAge), LocalBytes: sizeLimit(p.LocalBytes),
		SegmentBytes: t.Log.SegmentBytes, Overrides: map[string]string{},
	}
	maps.Copy(r.Overrides, overrides)
	return r
}

func ageLimit(age time.Duration) int64 {
	if age < 0 || age > math.MaxInt64-time.Millisecond {
		return units.Unlimited
	}
	return age.Milliseconds()
}

func sizeLimit(bytes int64) int64 {
	if bytes == math.MaxInt64 {
		return units.Unlimited
	}
	return bytes
}

func (r *retention) Total() string   { return limitInWords(r.TotalMs, r.TotalBytes) }
func (r *retention) Segment() string { return words.Size(r.SegmentBytes) }

func (r *retention) Local() string {
	if r.Uploading && (r.LocalMs == 0 || r.LocalBytes == 0) {
		return "until uploaded"
	}
	return limitInWords(r.LocalMs, r.LocalBytes)
}

func limitInWords(ms, bytes int64) string {
	var limits []string
	if ms != units.Unlimited {
		limits = append(limits, words.Duration(ms))
	}
	if bytes != units.Unlimited {
		limits = append(limits, words.Size(bytes))
	}
	if len(limits) == 0 {
		return "forever"
	}
	return strings.Join(limits, " or ")
}
