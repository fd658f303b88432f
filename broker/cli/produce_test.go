package cli

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

func TestRefusedAutoCreationNamesTheBrokersDefault(t *testing.T) {
	got := autoCreateRefusal("orders", kerr.InvalidReplicationFactor, "too few brokers").Error()
	if !strings.HasPrefix(got, `cannot create topic "orders": too few brokers`) || !strings.Contains(got, "default.replication.factor") {
		t.Error(got)
	}
}

func TestLongLineNamesTheTighterLimit(t *testing.T) {
	for _, c := range []struct {
		segment string
		limit   int
		advice  string
	}{
		{"1048576", 1048576, "--segment-size"},
		{"8388608", 2000000, "--config max.message.bytes"},
	} {
		limit, remedy := settings{keyMaxBatch: {Value: new("2000000")}, keySegmentSize: {Value: &c.segment}}.batchLimit()
		err := (&lines{limit: limit, remedy: remedy}).tooLong(1)
		if limit != c.limit || !strings.Contains(err.Error(), c.advice) {
			t.Errorf("with segments of %s: limit %d, %v", c.segment, limit, err)
		}
	}
}
