package status

import "github.com/firn/firn/tier/store"

// hang tells from the store's counters that it has stopped answering. An upload
// itself fails only after several stall timeouts, which is long to see nothing.
type hang struct {
	counts map[Requests]int64 // at the last look, by op and result
	// fault is that of a request of the kind op that stalled. It is zero once
	// another of that kind, or a put, has succeeded.
	fault Fault
	op    string
}

func (h *hang) look(s store.Stats) {
	before := h.counts
	h.counts = make(map[Requests]int64, len(s.Requests))
	for _, c := range s.Requests {
		h.counts[Requests{Op: c.Op, Result: c.Result}] = c.Count
	}
	rose := func(op, result string) bool {
		kind := Requests{Op: op, Result: result}
		return h.counts[kind] > before[kind]
	}
	for _, c := range s.Requests {
		// Uploads check the bucket first, by a listing or a probe.
		if c.Result == "stalled" && (c.Op == "put" || c.Op == "list" || c.Op == "probe") && rose(c.Op, c.Result) {
			h.fault, h.op = Fault{s.LastError, s.LastErrorAt}, c.Op
		}
	}
	if rose(h.op, "ok") || rose("put", "ok") {
		h.fault = Fault{}
	}
}
