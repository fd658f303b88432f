package harness

import (
	"encoding/json"
	"slices"
	"time"
)

// Forecast is what scripts read of 'firn retention explain --json'.
type Forecast struct {
	Partitions []struct {
		Partition     int32
		Steps, Losses []Step
	}
}

// Step is one row of a Forecast.
type Step struct {
	Action, Cause, Hold string
	Broker              int32
	Start, End, Bytes   int64
	Due, Inexact        bool
	At                  time.Time
}

// Explain asks for a topic's forecast, which must be complete.
func (e *Endpoint) Explain(topic string, flags ...string) (f Forecast) {
	e.t.Helper()
	result := e.CLI("", slices.Concat([]string{"retention", "explain", topic, "--json"}, flags)...)
	if result.Code != 0 {
		e.t.Fatalf("firn retention explain %s %v exited with %d:\n%s", topic, flags, result.Code, result.Stderr)
	}
	must(e.t, "read a forecast", json.Unmarshal([]byte(result.Stdout), &f))
	return f
}

// Find returns the first step of any partition that is wanted.
func (f Forecast) Find(wanted func(Step) bool) (Step, bool) {
	for _, p := range f.Partitions {
		if i := slices.IndexFunc(p.Steps, wanted); i >= 0 {
			return p.Steps[i], true
		}
	}
	return Step{}, false
}
