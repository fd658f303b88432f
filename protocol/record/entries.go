package record

import (
	"bytes"
	"math"

	"github.com/twmb/franz-go/pkg/kbin"
)

// Entry is a stored record. A nil Key or Value is null, which differs from empty.
type Entry struct {
	Offset     int64
	Key, Value []byte

	attributes int8
	timestamp  int64  // as the producer wrote it
	rest       []byte // all that follows the timestamp, encoded
}

// Entries calls visit with each record in turn, until that fails. An entry's bytes
// are valid only during the call.
func (b Batch) Entries(visit func(Entry) error) error {
	body, err := b.body()
	if err != nil {
		return err
	}
	return b.entries(body, visit)
}

func (b Batch) entries(body []byte, visit func(Entry) error) error {
	records := kbin.Reader{Src: body}
	for range b.Count() {
		fields := kbin.Reader{Src: records.VarintBytes()}
		e := Entry{attributes: fields.Int8(), timestamp: b.int64(baseTimestampAt) + fields.Varlong()}
		e.rest = fields.Src
		e.Offset, e.Key, e.Value = b.BaseOffset()+int64(fields.Varint()), fields.VarintBytes(), fields.VarintBytes()
		if !fields.Ok() {
			return corrupt("the batch at offset %d ends before the records that it counts", b.BaseOffset())
		}
		if err := visit(e); err != nil {
			return err
		}
	}
	return nil
}

// body returns the batch's records, decompressed.
func (b Batch) body() ([]byte, error) {
	if b.Codec() == None {
		return b[HeaderSize:], nil
	}
	// A stored batch met the limit in force when it was produced, whatever that was.
	s, err := openScanner(b, math.MaxInt64)
	if err != nil {
		return nil, err
	}
	defer s.close()
	var body bytes.Buffer
	_, err = s.WriteTo(&body)
	return body.Bytes(), err
}
