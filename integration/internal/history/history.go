// Package history records what clients sent to a cluster and what it told them,
// and finds in that any promise that was broken. It knows nothing of the faults.
package history

import (
	"fmt"
	"hash/crc32"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Policy says which of a log's records may go.
type Policy struct {
	// Compacted lets a record go that a later one replaces, and a tombstone.
	Compacted bool
	// Keep, unless it is 0, lets the log start rise to that many records from the end.
	Keep int64
	// Copy is set if the log is to hold each record of another once, in order.
	Copy bool
}

// Log is the history of one partition, for the life of its topic. It is safe for
// concurrent use until it is checked.
type Log struct {
	Name string
	Policy

	mu     sync.Mutex
	Writes []Write // by number
	Passes []*Pass
	Marks  []Mark // in the order that they were asked for, one at a time
}

// Unknown is an offset that no answer has given.
const Unknown = -1

// Write is a record that was handed to a producer.
type Write struct {
	Writer    string // whose records keep their order
	Key       string `json:",omitempty"`
	Tombstone bool   `json:",omitempty"`
	Txn       *Txn   `json:",omitempty"`
	Source    int64  `json:",omitempty"` // of a copy, the original's offset
	Digest    uint32
	Offset    int64 // as it was acknowledged, or Unknown
}

// Txn is a transaction. Only its producer may touch it.
type Txn struct {
	Name    string
	Outcome Outcome
}

// Outcome is what a producer knows of its transaction.
type Outcome string

// A transaction is InDoubt from the request to commit it until the answer.
const (
	Uncommitted Outcome = "uncommitted" // aborted, or left open
	InDoubt     Outcome = "in doubt"
	Committed   Outcome = "committed"
)

// Send enters w, and stamps r with its number.
func (l *Log) Send(r *kgo.Record, w Write) *kgo.Record {
	r.Timestamp = time.Now()
	w.Key, w.Tombstone, w.Digest, w.Offset = string(r.Key), r.Value == nil, digest(r), Unknown
	l.mu.Lock()
	defer l.mu.Unlock()
	r.Headers = []kgo.RecordHeader{{Key: "n", Value: strconv.AppendInt(nil, int64(len(l.Writes)), 10)}}
	l.Writes = append(l.Writes, w)
	return r
}

// Ack enters the offset at which a record was acknowledged.
func (l *Log) Ack(r *kgo.Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.Writes[numberOf(r)].Offset = r.Offset
}

func digest(r *kgo.Record) uint32 {
	heading := fmt.Appendf(nil, "%d %s %t ", r.Timestamp.UnixMilli(), r.Key, r.Value == nil)
	return crc32.Update(crc32.ChecksumIEEE(heading), crc32.IEEETable, r.Value)
}

func numberOf(r *kgo.Record) int32 {
	if len(r.Headers) == 1 {
		if number, err := strconv.ParseInt(string(r.Headers[0].Value), 10, 32); err == nil {
			return int32(number)
		}
	}
	return -1
}

// Pass is what one reader was given, from one offset on without a seek. Only
// that reader may touch it.
type Pass struct {
	Reader   string
	Isolated bool   // read_committed
	Group    string // if it began at that group's offset
	// Final is set if it went to the end when nothing more was written or compacted.
	Final    bool
	Began    time.Time
	From, To int64 // To is exclusive
	Seen     []Sighting
	Commits  []Commit
}

// Sighting is a record as a reader got it.
type Sighting struct {
	Offset int64
	Number int32
	Digest uint32
}

// Commit is a request to store a group's offset.
type Commit struct {
	Offset int64
	Acked  time.Time // zero if it failed, or may have
}

// Begin enters a pass. One whose From is Unknown begins at the first record that it sees.
func (l *Log) Begin(p Pass) *Pass {
	p.Began, p.To = time.Now(), p.From
	l.mu.Lock()
	defer l.mu.Unlock()
	l.Passes = append(l.Passes, &p)
	return &p
}

// See enters the reader's next record.
func (p *Pass) See(r *kgo.Record) {
	if p.From == Unknown {
		p.From = r.Offset
	}
	p.Seen, p.To = append(p.Seen, Sighting{r.Offset, numberOf(r), digest(r)}), r.Offset+1
}

// Place is an offset that only rises.
type Place string

// The places that ListOffsets gives.
const (
	Start  Place = "log start"
	Tiered Place = "last tiered offset"
	Stable Place = "last stable offset"
	End    Place = "high watermark"
)

// Mark is where the leader of an epoch said that a place was.
type Mark struct {
	Place  Place
	Epoch  int32
	Offset int64
	Sent   int64 // how many records had been sent by then
}

// Mark enters an answer.
func (l *Log) Mark(place Place, epoch int32, offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.Marks = append(l.Marks, Mark{place, epoch, offset, int64(len(l.Writes))})
}
