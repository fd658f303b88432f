package cli

import (
	"bytes"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
)

// record returns the record that a line of the input stands for, or nil if none.
func (p *producer) record(input *lines, number int64, line []byte) (*kgo.Record, error) {
	if p.json {
		return p.jsonRecord(input, number, line)
	}
	r := &kgo.Record{Key: p.key, Value: line, Headers: p.headers, Partition: p.partition}
	if p.separator != nil {
		var found bool
		if r.Key, r.Value, found = bytes.Cut(line, p.separator); !found {
			return nil, fmt.Errorf("line %d has no key separator %q", number, p.separator)
		}
	}
	return r, nil
}

func (p *producer) jsonRecord(input *lines, number int64, line []byte) (*kgo.Record, error) {
	if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); len(line) == 0 {
		return nil, nil
	}
	r, err := recordFromJSON(line)
	switch {
	case err != nil:
		return nil, fmt.Errorf("line %d is not a record: %w\n%s", number, err,
			`--json takes lines such as {"key": "alice", "value": "paid"}; without it, each line is sent as it is`)
	case len(r.Key)+len(r.Value)+headerBytes(r.Headers) > input.limit:
		return nil, input.tooLong(number)
	case p.partition >= 0:
		r.Partition = p.partition
	case r.Partition >= 0:
		if err := checkPartition(p.topic, r.Partition); err != nil {
			return nil, fmt.Errorf("line %d: %w\nAdd partitions with 'firn topic alter', give --partition, or remove \"partition\" from the lines", number, err)
		}
	}
	r.Headers = append(r.Headers, p.headers...)
	return r, nil
}

// headerBytes is what headers add to a record.
func headerBytes(headers []kgo.RecordHeader) (n int) {
	for _, h := range headers {
		n += kbin.VarintLen(int32(len(h.Key))) + len(h.Key) + kbin.VarintLen(int32(len(h.Value))) + len(h.Value)
	}
	return n
}
