package harness

import (
	"context"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Ledger makes a topic's records and remembers which were acknowledged, and at
// what offset. A record's key is its number within its partition, so each
// partition must be written by one producer at a time. A Ledger is safe for
// concurrent use.
type Ledger struct {
	Topic string

	mu      sync.Mutex
	random  *rand.Rand // seeded by the topic's name
	entries [][]entry  // by partition and number
}

type entry struct {
	digest    uint32 // of the value and headers
	timestamp int64
	offset    int64 // unacknowledged until the broker gives one
}

const unacknowledged = -1

// NewLedger returns an empty ledger for a topic.
func NewLedger(topic string, partitions int) *Ledger {
	seed := uint64(crc32.ChecksumIEEE([]byte(topic)))
	return &Ledger{Topic: topic, random: rand.New(rand.NewPCG(seed, 0)), entries: make([][]entry, partitions)}
}

// NewTopic creates a topic and returns its ledger.
func (e *Endpoint) NewTopic(topic string, partitions int, settings ...Settings) *Ledger {
	e.t.Helper()
	e.CreateTopic(topic, partitions, settings...)
	return NewLedger(topic, partitions)
}

// Next makes a partition's next record, with a value of size bytes.
func (l *Ledger) Next(partition int32, size int) *kgo.Record {
	return l.NextAt(partition, size, time.Now())
}

// NextAt is Next with a timestamp of the caller's choice.
func (l *Ledger) NextAt(partition int32, size int, timestamp time.Time) *kgo.Record {
	l.mu.Lock()
	defer l.mu.Unlock()
	number := len(l.entries[partition])
	r := &kgo.Record{
		Topic:     l.Topic,
		Partition: partition,
		Timestamp: timestamp,
		Key:       strconv.AppendInt(nil, int64(number), 10),
		Value:     Text(l.random, size),
	}
	if number%8 == 0 {
		r.Headers = []kgo.RecordHeader{{Key: "sample", Value: Text(l.random, 8)}}
	}
	l.entries[partition] = append(l.entries[partition], entry{digest(r), timestamp.UnixMilli(), unacknowledged})
	return r
}

func digest(r *kgo.Record) uint32 {
	sum := crc32.ChecksumIEEE(r.Value)
	for _, header := range r.Headers {
		sum = crc32.Update(sum, crc32.IEEETable, []byte(header.Key+"="))
		sum = crc32.Update(sum, crc32.IEEETable, header.Value)
	}
	return sum
}

// Settle notes the outcome of producing r; it fits kgo's Produce as a promise.
// A record that failed may be in the log or not, but not twice.
func (l *Ledger) Settle(r *kgo.Record, err error) {
	if err != nil {
		return
	}
	number, _ := strconv.Atoi(string(r.Key)) // NextAt wrote it
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries[r.Partition][number].offset = r.Offset
}

// Send produces records, waits for their outcomes and notes them.
func (l *Ledger) Send(ctx context.Context, client *kgo.Client, records ...*kgo.Record) error {
	results := client.ProduceSync(ctx, records...)
	for _, result := range results {
		l.Settle(result.Record, result.Err)
	}
	return results.FirstErr()
}

// Load is an amount to write to each partition.
type Load struct {
	Batches int // each is acknowledged before the next is sent
	Records int // in a batch
	Size    int // of a value
}

// Produce writes a load to every partition. All of it must be acknowledged. No two
// batches share a millisecond, so each has the time index entry that SegmentsOf counts.
func (l *Ledger) Produce(t T, client *kgo.Client, load Load) {
	t.Helper()
	for range load.Batches {
		var records []*kgo.Record
		for partition := range int32(len(l.entries)) {
			for range load.Records {
				records = append(records, l.Next(partition, load.Size))
			}
		}
		nextMillisecond := time.UnixMilli(time.Now().UnixMilli() + 1)
		ctx, cancel := context.WithTimeout(t.Context(), Patience)
		err := l.Send(ctx, client, records...)
		cancel()
		must(t, "produce to "+l.Topic, err)
		time.Sleep(time.Until(nextMillisecond))
	}
}

// Start returns offset 0 for every partition.
func (l *Ledger) Start() Offsets {
	start := Offsets{}
	for partition := range int32(len(l.entries)) {
		start[partition] = 0
	}
	return start
}

// End returns, for every partition, the offset after the last acknowledged.
func (l *Ledger) End() Offsets {
	l.mu.Lock()
	defer l.mu.Unlock()
	end := l.Start()
	for partition, entries := range l.entries {
		for i := len(entries) - 1; i >= 0 && end[int32(partition)] == 0; i-- {
			end[int32(partition)] = entries[i].offset + 1
		}
	}
	return end
}

// made returns how many records each partition has had made for it.
func (l *Ledger) made() []int {
	l.mu.Lock()
	defer l.mu.Unlock()
	counts := make([]int, len(l.entries))
	for partition, entries := range l.entries {
		counts[partition] = len(entries)
	}
	return counts
}

// acknowledgedSince reports whether a record of that number or above has been
// acknowledged.
func (l *Ledger) acknowledgedSince(partition int32, number int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.entries[partition][number:], func(e entry) bool { return e.offset != unacknowledged })
}

// Text returns size bytes of words on one line. Every codec shrinks it, which
// matters since clients send a batch plain when compression does not pay.
func Text(random *rand.Rand, size int) []byte {
	text, source := make([]byte, 0, size), prose()
	for len(text) < size {
		rest := source[random.IntN(len(source)):]
		text = append(text, rest[:min(len(rest), size-len(text))]...)
	}
	return text
}

var prose = sync.OnceValue(func() []byte {
	words := []string{"snowfall ", "glacier ", "crevasse ", "moraine ", "meltwater ", "icefield ", "avalanche ", "cornice "}
	random := rand.New(rand.NewPCG(0, 0))
	var text []byte
	for len(text) < 1<<20 {
		text = append(text, words[random.IntN(len(words))]...)
	}
	return text
})
