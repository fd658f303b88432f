package fetch

import (
	"math"
	"sync/atomic"

	"github.com/firn/firn/broker/internal/replica"
)

// untold differs from every high watermark, so that the next answer is news.
const untold = math.MinInt64

// entry is one partition in a session.
//
// Invariant: an entry that is not due was last read without error, had nothing at or after its
// offset, and is watching its partition. Reading it again would give the same answer.
type entry struct {
	session   *session
	key       key
	turn      uint64 // entries are read in this order, and go to the back once they get records
	forgotten bool
	queued    atomic.Bool // in session.due
	partition Partition   // watched; nil until found, and after an error

	// What the client asks for.
	offset, localStart, compacted  int64
	currentEpoch, lastFetchedEpoch int32
	maxBytes                       int32

	// What the client last heard.
	toldHighWatermark, toldLogStart, toldAgreed int64

	result *result // of the running request; nil if that has not read this entry
}

// Wake makes the entry due. Partitions call it on every change, so a repeat takes no lock.
func (e *entry) Wake() {
	if !e.queued.Swap(true) {
		e.session.enqueue(e)
	}
}

// read reads up to room bytes, within the entry's own limit.
func (e *entry) read(room int, atLeastOne bool) (replica.Fetched, error) {
	r := replica.Read{
		Reader:           e.session.reader,
		Offset:           e.offset,
		Renewed:          e.partition == nil,
		LocalStart:       e.localStart,
		Compacted:        e.compacted,
		CurrentEpoch:     e.currentEpoch,
		LastFetchedEpoch: e.lastFetchedEpoch,
		MaxBytes:         min(room, int(e.maxBytes)),
		AtLeastOne:       atLeastOne,
	}
	if e.partition != nil {
		if fetched, err := e.partition.Read(r); err == nil {
			return fetched, nil
		}
		// The partition may have closed, and another may now go by its name.
		e.detach()
	}
	if err := e.session.authorize(e); err != nil {
		return replica.Fetched{}, err
	}
	p, err := e.session.fetcher.find(e.key, e.session.byID)
	if err != nil {
		return replica.Fetched{}, err
	}
	e.partition = p
	p.Watch(e, r.Reader) // before the read, so that no change falls between them
	fetched, err := p.Read(r)
	if err != nil {
		e.detach()
	}
	return fetched, err
}

func (e *entry) detach() {
	if e.partition != nil {
		e.partition.Unwatch(e)
		e.partition = nil
	}
}
