package group

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/firn/firn/protocol/record"
)

// A Copy is all the committed offsets of one partition of Topic, as the bucket keeps them.
type Copy struct {
	// Taken is in milliseconds since the epoch. It is zero for one that stands in for a
	// copy that the bucket lacked.
	Taken int64
	// Batches holds each offset's record, as Topic has it.
	Batches []byte
}

// Each calls visit with every offset, until that fails.
func (c Copy) Each(visit func(groupID string, o Offset) error) error {
	for left := c.Batches; len(left) > 0; {
		header, err := record.ParseHeader(left)
		if err != nil {
			return err
		}
		batch := record.Batch(left[:min(header.Size(), len(left))])
		if err := batch.Verify(); err != nil {
			return err
		}
		if err := batch.Entries(func(e record.Entry) error { return visitEntry(e, visit) }); err != nil {
			return err
		}
		left = left[len(batch):]
	}
	return nil
}

func visitEntry(e record.Entry, visit func(groupID string, o Offset) error) error {
	key := kbin.Reader{Src: e.Key}
	recordType, id, p := key.Int16(), key.String(), Partition{Topic: key.String(), Index: key.Int32()}
	if !key.Ok() || recordType != offsetType {
		return fmt.Errorf("the key %.40q is not that of an offset", e.Key)
	}
	o, err := parseOffset(p, e.Value)
	if err != nil {
		return err
	}
	return visit(id, o)
}

// A Copier builds a Copy, and holds no more than a batch of it uncompressed.
type Copier struct {
	batches []byte
	records []record.Record
	bytes   int // of records
}

// Add takes one offset of a group.
func (c *Copier) Add(groupID string, o Offset) {
	r := o.record(groupID)
	c.records = append(c.records, record.Record{Key: r.Key, Value: r.Value})
	if c.bytes += size(r); c.bytes > maxStepBytes {
		c.closeBatch()
	}
}

func (c *Copier) closeBatch() {
	if len(c.records) > 0 {
		c.batches = append(c.batches, record.Build(record.Zstd, nil, c.records...)...)
		c.records, c.bytes = c.records[:0], 0
	}
}

// Copy returns all that was added.
func (c *Copier) Copy(taken int64) Copy {
	c.closeBatch()
	return Copy{Taken: taken, Batches: c.batches}
}

// Extent is what a restore has brought back of a partition.
type Extent struct {
	Start, End int64 // End is exclusive
	LastEpoch  int32 // of the record before End; -1 if that is not known
}

// Within returns the offset from which a group misses no record of the restored partition.
// It keeps its leader epoch only if the log still bears that out, since a client takes an
// epoch that ends too early, or is unknown, for a truncation.
func (o Offset) Within(e Extent) Offset {
	if o.Offset < 0 { // a client's way to say that it has none
		return o
	}
	at := min(max(o.Offset, e.Start), e.End)
	if at != o.Offset || o.LeaderEpoch > e.LastEpoch {
		o.Offset, o.LeaderEpoch = at, -1
	}
	return o
}
