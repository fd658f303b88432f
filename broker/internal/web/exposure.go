package web

import (
	"time"

	"github.com/firn/firn/broker/internal/status"
)

// exposure is what the loss of every disk would take from the partitions led here.
func (m scrape) exposure(r status.Report) {
	var bytes int64
	var age time.Duration
	for _, p := range r.Partitions {
		if e := p.Exposure; e != nil {
			bytes, age = bytes+e.Bytes, max(age, e.Age(r.Time))
		}
	}
	m.gauge("upload_exposure_bytes", "Bytes of committed records in tiered topics that the bucket lacks.", float64(bytes), nil)
	m.gauge("upload_exposure_seconds", "Age of the oldest committed record in a tiered topic that the bucket lacks.", age.Seconds(), nil)
}
