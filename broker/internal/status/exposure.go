package status

import "time"

// Exposure is the committed records that the bucket lacks.
type Exposure struct {
	Bytes int64     `json:"bytes"`
	Since time.Time `json:"since,omitzero"` // when the oldest of them came
	// Overdue is set once that is longer ago than remote.upload.interval.ms.
	Overdue bool `json:"overdue"`
}

// ExposureState is an Exposure as of its report.
type ExposureState struct {
	Bytes      int64 `json:"bytes"`
	AgeSeconds int64 `json:"age_seconds"`
	Overdue    bool  `json:"overdue"`
}

// Age is that of the oldest record at now.
func (e *Exposure) Age(now time.Time) time.Duration {
	return Backlog{Bytes: e.Bytes, Since: e.Since}.Lag(now)
}

func (e *Exposure) at(now time.Time) *ExposureState {
	if e == nil {
		return nil
	}
	return &ExposureState{e.Bytes, seconds(e.Age(now)), e.Overdue}
}

// Due is what the bucket should have by now: the closed segments or, once the interval
// has passed, all that is exposed. It is zero if there is nothing.
func (p Partition) Due() Backlog {
	if e := p.Exposure; e != nil && e.Overdue {
		return Backlog{p.Pending.Segments, max(p.Pending.Bytes, e.Bytes), e.Since}
	}
	return p.Pending
}
