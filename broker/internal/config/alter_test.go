package config

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestAlterTopic(t *testing.T) {
	const (
		set, remove   = kmsg.IncrementalAlterConfigOpSet, kmsg.IncrementalAlterConfigOpDelete
		add, subtract = kmsg.IncrementalAlterConfigOpAppend, kmsg.IncrementalAlterConfigOpSubtract
		throttled     = "leader.replication.throttled.replicas"
	)
	b := load(t)
	for _, c := range []struct {
		old     string
		changes []Change
		want    string
		code    error
	}{
		{"segment.ms=1 flush.ms=2", []Change{{"segment.ms", remove, nil}, {"retention.ms", set, new("3")}}, "flush.ms=2 retention.ms=3", nil},
		{"from.a.later.version=1", []Change{{"from.a.later.version", remove, nil}}, "", nil},
		{throttled + "=0:1,0:2", []Change{{throttled, add, new("0:2, 0:3")}}, throttled + "=0:1,0:2,0:3", nil},
		{throttled + "=0:1,0:2", []Change{{throttled, subtract, new("0:1,0:9")}}, throttled + "=0:2", nil},
		{"", []Change{{"cleanup.policy", subtract, new("delete")}}, "cleanup.policy=", nil},
		{"", []Change{{"cleanup.policy", add, new("compact")}}, "cleanup.policy=delete,compact", nil},
		{"", []Change{{"retention.ms", add, new("1")}}, "", kerr.InvalidConfig},
		{"", []Change{{"nothing", set, new("1")}}, "", kerr.InvalidConfig},
		{"", []Change{{"retention.ms", set, nil}}, "", kerr.InvalidRequest},
		{"", []Change{{"retention.ms", 9, new("1")}}, "", kerr.InvalidRequest},
		{"", []Change{{"retention.ms", set, new("1")}, {"retention.ms", remove, nil}}, "", kerr.InvalidRequest},
	} {
		old := pairs(c.old)
		got, err := b.AlterTopic(old, c.changes)
		if !errors.Is(err, c.code) {
			t.Errorf("%+v: got %v", c, err)
		} else if err == nil {
			equal(t, got, pairs(c.want))
		}
		equal(t, old, pairs(c.old))
	}

	// A topic with no settings of its own is tiered all the same.
	if _, err := b.AlterTopic(nil, []Change{{"remote.storage.enable", set, new("false")}}); !errors.Is(err, kerr.InvalidConfig) {
		t.Errorf("turning tiering off: got %v", err)
	}
}
