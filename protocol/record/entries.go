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
}

// Entries calls visit with each record in turn, until that fails. An entry's bytes
// are valid only during the call.
func (b Batch) Entries(visit func(Entry) error) error {
	body, err := b.body()
	if err != nil {
		return err
	}
	records := kbin.Reader{Src: body}
	for range b.Count() {
		fields := kbin.Reader{Src: records.VarintBytes()}
		fields.Int8()    // attributes
		fields.Varlong() // timestamp
		e := Entry{Offset: b.BaseOffset() + int64(fields.Varint()), Key: fields.VarintBytes(), Value: fields.VarintBytes()}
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
