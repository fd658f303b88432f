package console

import (
	"fmt"
	"math"
	"strings"

	"github.com/firn/firn/broker/internal/status"
	"github.com/firn/firn/broker/internal/words"
)

// fewestSlots keeps the first samples of a new broker from filling a plot.
const fewestSlots = 12

// A plot draws one number of each sample as a step, in a box that is Slots wide and 100 high.
type plot struct {
	Title, Latest, Peak string
	Slots               int
	Path                string
}

// Seconds is the time that the samples cover, and Axis that which the plots do.
func (h history) Seconds() int64 { return int64(len(h.Samples) * h.IntervalSeconds) }
func (h history) Axis() int64    { return int64(h.slots() * h.IntervalSeconds) }

func (h history) slots() int { return max(fewestSlots, len(h.Samples)) }

func (h history) Plots() []plot {
	perSecond := func(n int64) float64 { return float64(n) / float64(h.IntervalSeconds) }
	bytes := func(v float64) string { return words.RoughSize(int64(v)) + "/s" }
	requests := func(v float64) string { return fmt.Sprintf("%.1f/s", v) }
	return []plot{
		h.plot("Upload lag", func(v float64) string { return span(int64(v)) }, func(s status.Sample) float64 { return float64(s.UploadLagSeconds) }),
		h.plot("Uploaded", bytes, func(s status.Sample) float64 { return perSecond(s.UploadedBytes) }),
		h.plot("Downloaded", bytes, func(s status.Sample) float64 { return perSecond(s.DownloadedBytes) }),
		h.plot("Requests to the store", requests, func(s status.Sample) float64 { return perSecond(s.StoreRequests) }),
		h.plot("Failed requests", requests, func(s status.Sample) float64 { return perSecond(s.StoreFailures) }),
		h.plot("Cache hit rate", percent, func(s status.Sample) float64 { return float64(s.CacheHits) / float64(s.CacheHits+s.CacheMisses) }),
	}
}

// plot leaves a gap where a value is NaN.
func (h history) plot(title string, format func(float64) string, value func(status.Sample) float64) plot {
	p := plot{Title: title, Latest: none, Peak: none, Slots: h.slots()}
	var peak float64
	for _, s := range h.Samples {
		if v := value(s); v >= peak {
			peak, p.Peak = v, format(v)
		}
	}
	var path strings.Builder
	for i, s := range h.Samples {
		v := value(s)
		if math.IsNaN(v) {
			continue
		}
		if i == 0 || math.IsNaN(value(h.Samples[i-1])) {
			fmt.Fprintf(&path, "M%d 100", p.Slots-len(h.Samples)+i)
		}
		fmt.Fprintf(&path, "V%.0fh1", 100-100*v/max(peak, math.SmallestNonzeroFloat64))
		last := i == len(h.Samples)-1
		if last || math.IsNaN(value(h.Samples[i+1])) {
			path.WriteString("V100")
		}
		if last {
			p.Latest = format(v)
		}
	}
	p.Path = path.String()
	return p
}
