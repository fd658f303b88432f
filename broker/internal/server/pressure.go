package server

import (
	"errors"
	"time"

	"github.com/firn/firn/broker/internal/limit"
)

// stallGrace is how long a client may fail to read an answer, or to finish a small
// frame, before it counts as stuck.
const stallGrace = 2 * time.Second

var errHoarding = limit.ResponseMemory.Exceeded(errors.New("queued.max.response.bytes ran out, and this connection held some while its client neither read nor sent"))

// pressure is how a ledger gets memory back. Only a client that is stuck loses its
// connection. The ledger's lock guards it.
type pressure struct {
	stuck   map[*holder]int // in how many directions; never zero
	leaving int64           // what the evicted have yet to give back

	// Each of these requests has waited for a while, and its function has it answered now.
	// That costs a fetch nothing. The patient ones, such as joins, get an error to retry.
	fetches, patient map[*holder]func()
}

func newPressure() pressure {
	return pressure{stuck: map[*holder]int{}, fetches: map[*holder]func(){}, patient: map[*holder]func(){}}
}

// stick makes h liable to eviction, until unstick.
func (h *holder) stick() { h.ledger.change(func() { h.ledger.stuck[h]++ }) }

func (h *holder) unstick() {
	l := h.ledger
	l.change(func() {
		if l.stuck[h]--; l.stuck[h] == 0 {
			delete(l.stuck, h)
		}
	})
}

// park offers to cut the request in hand short, until the function that it returns is called.
func (h *holder) park(fetch bool, hurry func()) (unpark func()) {
	if h.bytes.Load() <= allowance {
		return func() {}
	}
	l, parked := h.ledger, h.ledger.patient
	if fetch {
		parked = l.fetches
	}
	l.change(func() {
		if parked[h] = hurry; l.guest == h && !fetch {
			l.guest = nil // It may stay for minutes.
		}
	})
	return func() { l.change(func() { delete(parked, h) }) }
}

// press sets about freeing the bytes that are short. It leaves the patient alone for as
// long as they hold no more than their share.
func (p *pressure) press(short, share int64) {
	for short > p.leaving {
		h, _ := largest(p.stuck)
		if h == nil {
			break
		}
		h.evicted = true
		p.leaving += h.counted
		h.evict(errHoarding)
	}
	if short <= p.leaving {
		return
	}
	for _, hurry := range p.fetches {
		hurry()
	}
	clear(p.fetches)
	for h, sum := largest(p.patient); sum > share; h, sum = largest(p.patient) {
		p.patient[h]()
		delete(p.patient, h)
	}
}

// largest returns the holder that has the most, or nil if none has any, and the sum over
// all. It leaves out the evicted.
func largest[V int | func()](holders map[*holder]V) (most *holder, sum int64) {
	for h := range holders {
		if h.evicted || h.counted == 0 {
			continue
		}
		if sum += h.counted; most == nil || h.counted > most.counted {
			most = h
		}
	}
	return most, sum
}
