// Package epoch is a log's history of leader epochs: which leader wrote which
// offsets. Two logs that agree on the epoch of an offset agree up to it.
package epoch

import (
	"slices"
	"sort"
)

// None stands for an epoch that is not known.
const None = -1

// Entry says where the records of an epoch begin.
type Entry struct {
	Epoch int32 `json:"epoch"`
	Start int64 `json:"start"`
}

// History lists the epochs that wrote records; one that wrote none leaves no
// trace, so a change of leader alone leaves it as it is. Both fields rise
// strictly. A History is never changed in place, and can be shared.
type History []Entry

// Last returns the epoch of the last record.
func (h History) Last() int32 {
	if len(h) == 0 {
		return None
	}
	return h[len(h)-1].Epoch
}

// Extend returns the history after a batch of epoch was appended at offset.
func (h History) Extend(epoch int32, offset int64) History {
	if epoch <= h.Last() {
		return h
	}
	return append(slices.Clip(h), Entry{Epoch: epoch, Start: offset})
}

// After returns h, preceded by what older knows of the offsets below h's first.
func (h History) After(older History) History {
	if len(h) > 0 {
		older = older.Before(h[0].Start)
	}
	if len(older) == 0 {
		return h
	}
	for _, e := range h {
		older = older.Extend(e.Epoch, e.Start)
	}
	return older
}

// At returns the epoch that wrote offset.
func (h History) At(offset int64) int32 { return h.Before(offset + 1).Last() }

// Before returns the history of the offsets below end.
func (h History) Before(end int64) History {
	return slices.Clip(h[:sort.Search(len(h), func(i int) bool { return h[i].Start >= end })])
}

// From drops the epochs that wrote nothing at or after start. The last epoch
// always stays.
func (h History) From(start int64) History {
	return h[max(0, len(h.Before(start+1))-1):]
}

// End returns the last epoch that is not above epoch, and the offset at which
// the log passed it: where a later one begins, or else logEnd. If every known
// epoch is later, it returns epoch itself, as Kafka does.
func (h History) End(epoch int32, logEnd int64) (int32, int64) {
	later := sort.Search(len(h), func(i int) bool { return h[i].Epoch > epoch })
	if later > 0 {
		epoch = h[later-1].Epoch
	}
	if later == len(h) {
		return epoch, logEnd
	}
	return epoch, h[later].Start
}
