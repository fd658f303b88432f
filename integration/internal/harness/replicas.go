package harness

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Batch is a record batch, decoded by franz-go rather than by Firn.
type Batch struct {
	kmsg.RecordBatch
	Bytes []byte
}

// End returns the offset after the batch's last.
func (b Batch) End() int64 { return b.FirstOffset + int64(b.LastOffsetDelta) + 1 }

// SplitBatches returns the whole batches at the start of data, and what follows.
func SplitBatches(data []byte) (batches []Batch, rest []byte) {
	const offsetAndLength = 12 // the bytes that a batch's length leaves out
	for {
		var batch Batch
		if batch.ReadFrom(data) != nil {
			return batches, data
		}
		size := offsetAndLength + batch.Length
		batch.Bytes, data = data[:size], data[size:]
		batches = append(batches, batch)
	}
}

// LocalLog is what one replica's segment files hold.
type LocalLog struct {
	Start, End int64 // End is exclusive; both are 0 if there is no file
	Batches    []Batch
}

// LocalLog reads a partition from the broker's disk. If the broker is running
// it may miss the latest appends.
func (b *Broker) LocalLog(topic string, partition int32) LocalLog {
	b.t.Helper()
	var log LocalLog
	first := true
	for _, path := range b.LocalFiles(topic, partition, "*.log") {
		data, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) { // evicted, and so were those before it
			log, first = LocalLog{}, true
			continue
		}
		must(b.t, "read a segment", err)
		if first {
			log.Start, first = BaseOffset(path), false
		}
		log.End = BaseOffset(path)
		batches, _ := SplitBatches(data)
		for _, batch := range batches {
			log.Batches, log.End = append(log.Batches, batch), batch.End()
		}
	}
	return log
}

// From returns the log's batches that begin at offset or later.
func (l LocalLog) From(offset int64) []Batch {
	at := slices.IndexFunc(l.Batches, func(b Batch) bool { return b.FirstOffset >= offset })
	if at < 0 {
		return nil
	}
	return l.Batches[at:]
}

// differsFrom compares two logs that end at the same offset, where they overlap.
func (l LocalLog) differsFrom(other LocalLog) error {
	from := max(l.Start, other.Start)
	mine, theirs := l.From(from), other.From(from)
	for i := range min(len(mine), len(theirs)) {
		if a, b := mine[i], theirs[i]; !bytes.Equal(a.Bytes, b.Bytes) {
			return fmt.Errorf("one has offsets %d to %d of epoch %d with checksum %x, the other %d to %d of epoch %d with %x",
				a.FirstOffset, a.End(), a.PartitionLeaderEpoch, uint32(a.CRC), b.FirstOffset, b.End(), b.PartitionLeaderEpoch, uint32(b.CRC))
		}
	}
	if len(mine) != len(theirs) {
		return fmt.Errorf("from offset %d on, one has %d batches and the other %d", from, len(mine), len(theirs))
	}
	return nil
}

// ExpectEqualReplicas checks a topic that nobody is writing to. Its replicas
// that are up must come to be in sync and to end at the high watermark, and
// their files must then hold the same bytes wherever they hold the same offsets.
func (c *Cluster) ExpectEqualReplicas(topic string) {
	c.t.Helper()
	partitions, ends := c.AwaitInSync(topic), c.Offsets(topic, Latest)
	for number, p := range partitions {
		partition, logs := int32(number), make([]LocalLog, len(p.ISR))
		Eventually(c.t, fmt.Sprintf("the replicas of partition %d of %s end together", partition, topic), func() error {
			for i, id := range p.ISR {
				if logs[i] = c.Broker(id).LocalLog(topic, partition); logs[i].End != ends[partition] {
					ends = c.Offsets(topic, Latest)
					return fmt.Errorf("broker %d ends at %d, and the high watermark is %d", id, logs[i].End, ends[partition])
				}
			}
			return nil
		})
		for i := range logs {
			for j := range i {
				what := fmt.Sprintf("compare partition %d of %s on brokers %d and %d", partition, topic, p.ISR[i], p.ISR[j])
				must(c.t, what, logs[i].differsFrom(logs[j]))
			}
		}
	}
}

// AwaitUploaded waits until the bucket holds all the closed segments of each of
// a topic's leaders.
func (c *Cluster) AwaitUploaded(topic string) {
	c.t.Helper()
	Eventually(c.t, "the closed segments of "+topic+" are uploaded", func() error {
		tiered := c.Offsets(topic, LatestTiered)
		for number, p := range c.Partitions(topic) {
			if p.Leader < 0 {
				return fmt.Errorf("partition %d has no leader", number)
			}
			if err := c.Broker(p.Leader).uploadedThrough(topic, int32(number), tiered[int32(number)]); err != nil {
				return err
			}
		}
		return nil
	})
}

// AwaitCold waits until no broker that is up has any of a topic's records on disk.
func (c *Cluster) AwaitCold(topic string) {
	c.t.Helper()
	c.awaitCold(topic, c.Up())
}

// MakeCold has all of a topic rolled, uploaded and evicted by every broker that
// is up, and then puts its settings back.
func (c *Cluster) MakeCold(topic string) {
	c.t.Helper()
	c.makeCold(topic, c.Up())
}
