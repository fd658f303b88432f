package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"pgregory.net/rapid"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/retention"
)

// described returns the settings that a broker would describe for a topic.
func described(b *config.Broker, own map[string]string) settings {
	s := settings{}
	for _, entry := range b.DescribeTopic(own) {
		s[entry.Name] = kadm.Config{Key: entry.Name, Value: entry.Value, Source: entry.Source}
	}
	return s
}

func TestPolicyIsTheOneThatTheBrokerApplies(t *testing.T) {
	choices := []struct {
		topicKey, brokerKey string
		values              []string
	}{
		{keyRetentionAge, "log.retention.ms", []string{"-1", "0", "1000", "5000"}},
		{keyRetentionSize, "log.retention.bytes", []string{"-1", "0", "1000", "5000"}},
		{keyLocalAge, "log.local.retention.ms", []string{"-2", "-1", "0", "1000", "5000"}},
		{keyLocalSize, "log.local.retention.bytes", []string{"-2", "-1", "0", "1000", "5000"}},
		{keyTiering, "log.remote.storage.enable", []string{"true", "false"}},
		{keyPaused, "", []string{"true", "false"}},
		{keyCleanup, "", []string{"delete", ""}},
	}
	millis := func(d time.Duration) int64 {
		if d == retention.Unlimited {
			return unlimited
		}
		return d.Milliseconds()
	}

	rapid.Check(t, func(t *rapid.T) {
		var defaults []string
		own := map[string]string{}
		for _, c := range choices {
			if c.brokerKey != "" && rapid.Bool().Draw(t, "on the broker") {
				defaults = append(defaults, c.brokerKey+"="+rapid.SampledFrom(c.values).Draw(t, c.brokerKey))
			}
			if rapid.Bool().Draw(t, "on the topic") {
				own[c.topicKey] = rapid.SampledFrom(c.values).Draw(t, c.topicKey)
			}
		}
		b, err := config.Load("", nil, defaults)
		if err != nil {
			t.Skip("no broker starts with these defaults")
		}

		got, want := described(b, own).policy(), b.Topic(own).Policy
		if (got.tiering == tieringOn) != want.Tiered || got.total != (limit{millis(want.Age), want.Bytes}) ||
			want.Tiered && got.local != (limit{millis(want.LocalAge), want.LocalBytes}) {
			t.Errorf("the command line says %+v, but the broker applies %+v", got, want)
		}
	})
}

func TestPolicyInPlainWords(t *testing.T) {
	b, err := config.Load("", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		own  map[string]string
		want []string
	}{
		{nil, []string{"closes after 7 days or at 1 GiB.", "On.", "stay too", "deleted after 7 days,"}},
		{
			map[string]string{keyRetentionAge: "2592000000", keyLocalAge: "7200000", keySegmentSize: "134217728"},
			[]string{"closes after 2 hours or at 128 MiB.", "On.", "evicted after 2 hours;", "deleted after 30 days,"},
		},
		{
			map[string]string{keyRetentionAge: "-1", keyLocalAge: "0"},
			[]string{"closes after 1 minute or", "On.", "as soon as it is uploaded", "kept forever"},
		},
		{
			map[string]string{keyRetentionSize: "5000000000", keyLocalSize: "1073741824"},
			[]string{"after 7 days", "On.", "evicted beyond 1 GiB per partition;", "after 7 days or beyond 5 GB per partition"},
		},
		{
			map[string]string{keyTiering: "false", keyLocalAge: "0"},
			[]string{"after 7 days", "Off.", "stay until they are deleted", "deleted after 7 days,"},
		},
		{map[string]string{keyPaused: "true"}, []string{"after 7 days", "Paused.", "New segments stay", "deleted after 7 days,"}},
	} {
		for i, row := range described(b, c.own).policy().explain() {
			if !strings.Contains(row[1], c.want[i]) {
				t.Errorf("with %v: %q lacks %q", c.own, row, c.want[i])
			}
		}
	}
}

func TestLocalLimitWithoutTieringGetsANote(t *testing.T) {
	for _, c := range []struct {
		changes changes
		tiering tiering
		want    string
	}{
		{changes{keyLocalAge: new("3600000")}, tieringOff, "--local-retention (local.retention.ms) has no effect while tiering is off"},
		{changes{keyLocalSize: new("0")}, tieringOff, "use --retention-size"},
		{changes{keyLocalAge: new("3600000")}, tieringOn, ""},
		{changes{keyLocalAge: nil, keyLocalSize: new("-2"), keyRetentionAge: new("1")}, tieringOff, ""},
	} {
		var log strings.Builder
		c.changes.noteIdleLimits(&log, policy{tiering: c.tiering})
		if got := log.String(); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
