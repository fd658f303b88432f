package segment

import (
	"sort"

	"github.com/twmb/franz-go/pkg/kbin"
)

// AbortIndexSuffix names the file that lists the aborts whose markers a segment holds.
const AbortIndexSuffix = ".txnindex"

// AbortIndexVersion begins each of its entries.
const AbortIndexVersion = 0

// Abort is a transaction that was aborted.
type Abort struct {
	ProducerID int64 `json:"producerId"`
	First      int64 `json:"first"` // the offset of its first record
	Marker     int64 `json:"marker"`
	// Stable is the last stable offset right after the marker: every transaction
	// that ends later begins at or above it.
	Stable int64 `json:"stable"`
}

// Aborts are in the order of their markers. An element never changes, so a slice of
// them can be read without a lock.
type Aborts []Abort

// From returns the aborts whose markers lie at or above offset.
func (as Aborts) From(offset int64) Aborts {
	return as[sort.Search(len(as), func(i int) bool { return as[i].Marker >= offset }):]
}

// Before returns the others.
func (as Aborts) Before(offset int64) Aborts {
	n := len(as) - len(as.From(offset))
	return as[:n:n]
}

// Overlapping returns the aborts that have anything in [from, to), or on both sides of it.
func (as Aborts) Overlapping(from, to int64) (found Aborts) {
	for _, a := range as.From(from) {
		if a.First < to {
			found = append(found, a)
		}
		if a.Stable >= to {
			break
		}
	}
	return found
}

// Has reports whether a producer's transaction that is open at offset was aborted.
func (as Aborts) Has(producerID, offset int64) bool {
	for _, a := range as.From(offset) {
		if a.ProducerID == producerID {
			return a.First <= offset
		}
		if a.Stable > offset {
			break
		}
	}
	return false
}

// Index returns the aborts in the layout of Kafka's .txnindex file.
func (as Aborts) Index() (data []byte) {
	for _, a := range as {
		data = kbin.AppendInt16(data, AbortIndexVersion)
		for _, field := range [...]int64{a.ProducerID, a.First, a.Marker, a.Stable} {
			data = kbin.AppendInt64(data, field)
		}
	}
	return data
}

// ParseAbortIndex returns the whole entries of a .txnindex file, which has no
// checksum of its own.
func ParseAbortIndex(data []byte) (as Aborts) {
	for r := (kbin.Reader{Src: data}); ; {
		r.Int16()
		a := Abort{ProducerID: r.Int64(), First: r.Int64(), Marker: r.Int64(), Stable: r.Int64()}
		if !r.Ok() {
			return as
		}
		as = append(as, a)
	}
}
