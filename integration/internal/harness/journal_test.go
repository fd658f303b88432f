package harness

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestAJournalFindsEachKindOfAnomaly(t *testing.T) {
	j := &Journal{Topic: "orders"}
	records := map[rune]*kgo.Record{'?': {Value: []byte("9/9")}}
	for _, txn := range []struct {
		names   string
		outcome Outcome
	}{{"ab", Committed}, {"c", Aborted}, {"de", InDoubt}, {"f", Open}} {
		entry := j.Begin("till")
		for _, name := range txn.names {
			records[name] = entry.Next(0, []byte("key"), 3)
		}
		entry.Settle(txn.outcome)
	}
	for _, test := range []struct {
		read      string
		compacted bool
		finding   string
	}{
		{"ab", false, ""},
		{"abde", false, ""},
		{"b", true, ""},
		{"a", true, "is committed, and lacks record 1"},
		{"b", false, "is committed, and lacks record 0"},
		{"", false, "is committed, and lacks"},
		{"abd", false, "is in doubt, and lacks record 1"},
		{"abc", false, "though it is aborted"},
		{"abf", false, "though it is open"},
		{"abb", false, "repeated"},
		{"ba", false, "out of order"},
		{"ab?", false, "never sent"},
	} {
		var read []*kgo.Record
		for _, name := range test.read {
			read = append(read, records[name])
		}
		j.Compacted = test.compacted
		if err := j.Audit(read); (err == nil) != (test.finding == "") || err != nil && !strings.Contains(err.Error(), test.finding) {
			t.Errorf("reading %q gave %v, want %q", test.read, err, test.finding)
		}
	}
}
