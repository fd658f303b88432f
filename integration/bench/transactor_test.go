package main

import (
	"encoding/binary"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestTheCheckOfTransactionsTakesOnlyTheNextCommittedRecord(t *testing.T) {
	m := team{producers: []*transactor{{committed: 2}}, unread: map[int32]kgo.Offset{}}
	for _, step := range []struct {
		what        string
		producer, n uint64
		ok          bool
	}{
		{"after a gap", 0, 1, false},
		{"of a stranger", 1, 0, false},
		{"the first", 0, 0, true},
		{"repeated", 0, 0, false},
		{"the second", 0, 1, true},
		{"never committed", 0, 2, false},
	} {
		key := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, step.producer), step.n)
		if err := m.take(&kgo.Record{Key: key, Value: make([]byte, transactionValueBytes)}); (err == nil) != step.ok {
			t.Errorf("a record that is %s: %v", step.what, err)
		}
	}
}
