package integration

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

func TestRetentionExplainTellsWhereSettingsComeFrom(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t, harness.Settings{"log.retention.hours": "72", "log.local.retention.ms": "86400000"})
	term := terminal{t: t, Endpoint: &b.Endpoint}
	term.succeeds("topic create orders --retention-size 1GiB")
	term.succeeds("retention explain orders", `^retention\.ms +3 days +broker \(log\.retention\.hours\) +-$`, `^retention\.bytes +1 GiB +topic +-$`,
		`^local\.retention\.bytes +1 GiB +default \(log\.local\.retention\.bytes\) +follows retention\.bytes$`, `^Nothing is waiting`)
	term.succeeds("retention explain orders --retention 1h", `^retention\.ms +1 hour +topic +was 3 days$`,
		`^local\.retention\.ms +1 hour +broker .* 1 day, capped by retention\.ms$`, `^The change deletes no records at once\.$`)
	term.succeeds("retention explain orders --cleanup compact", `^retention\.ms +- .* 3 days would apply if`, `^remote\.storage\.enable +false`, `^delete\.retention\.ms +1 day`)

	term.fails("retention explain orders --retention 1h --local-retention 2h", `would be refused: local\.retention\.ms=`, `^--retention sets`)
	term.fails("retention explain orders -c retension.ms=5", `retention\.ms`)
	term.fails("retention explain orders -p 1", "no partition 1")
	term.fails("retention explain ordres", `"ordres" does not exist`)

	// Removing a setting exposes the broker's.
	term.succeeds("topic alter orders --retention forever")
	ledger := harness.NewLedger("orders", 1)
	harness.Check(t, ledger.Send(harness.Context(t), b.Client(), ledger.NextAt(0, 10, time.Now().Add(-100*time.Hour))))
	term.succeeds("retention explain orders --reset retention.ms", `^0 +1 +delete +0-0 .* now +retention\.ms$`, `^The change deletes 1 record `)
}

func TestRetentionExplainSumsUpManyPartitions(t *testing.T) {
	t.Parallel()
	partitions := harness.Size(12, 2000)
	b := harness.StartBroker(t)
	term := terminal{t: t, Endpoint: &b.Endpoint}
	ledger := b.NewTopic("orders", partitions)
	var records []*kgo.Record
	for index := range int32(partitions) {
		records = append(records, ledger.NextAt(index, 10, time.Now().Add(-time.Duration(index+1)*time.Minute)))
	}
	harness.Check(t, ledger.Send(harness.Context(t), b.Client(), records...))

	out := term.succeeds("retention explain orders", fmt.Sprintf(`^delete +%d .* %d +in \dd\d+h +retention\.ms$`, partitions, partitions-1))
	if lines := strings.Count(out, "\n"); lines > 25 {
		t.Errorf("it takes %d lines:\n%s", lines, out)
	}
	// The verdict is on the whole topic, whichever partitions are shown.
	out = term.succeeds("retention explain orders -p 3 --retention 1s", `^3 +1 +delete +0-0`, fmt.Sprintf(`deletes %d records .* and %d more\.`, partitions, partitions-5))
	harness.ExpectMatches(t, term.succeeds("retention explain orders --all"), `(?m)^\d+ +1 +roll`, partitions)
	if strings.Count(out, " delete  ") != 2 { // one is the value of cleanup.policy
		t.Errorf("other partitions are shown:\n%s", out)
	}
}

func TestStepsThatRetentionExplainDatesComeNoSooner(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t)
	ledger := b.NewTopic("orders", 1, harness.Settings{"segment.ms": "1000", "local.retention.ms": "2000", "retention.ms": "3000"})
	written := time.Now().Add(time.Second).Truncate(time.Millisecond)
	harness.Check(t, ledger.Send(harness.Context(t), b.Client(), ledger.NextAt(0, 10, written)))

	f, prompt := b.Explain("orders"), time.Now().Before(written)
	for _, step := range []struct {
		action string
		done   func() bool
	}{
		{"roll", func() bool { bases := b.LocalSegments("orders", 0); return bases[len(bases)-1] == 1 }},
		{"evict", func() bool { return b.Offsets("orders", harness.EarliestLocal)[0] == 1 }},
		{"delete", func() bool { return b.Offsets("orders", harness.Earliest)[0] == 1 }},
	} {
		// On a slow machine it may have been due, or over, by the time of the forecast.
		s, _ := f.Find(func(s harness.Step) bool { return s.Action == step.action })
		if prompt && s.At.IsZero() {
			t.Errorf("the %s has no time in %+v", step.action, f)
		}
		if step.action == "delete" && !s.At.IsZero() && !s.At.Equal(written.Add(3*time.Second)) {
			t.Errorf("a record of %s is to be deleted at %s", written, s.At)
		}
		harness.Eventually(t, "the "+step.action+" has happened", func() error {
			if !step.done() {
				return fmt.Errorf("it is forecast for %s", s.At)
			}
			return nil
		})
		if now := time.Now(); now.Before(s.At) {
			t.Errorf("the %s was forecast for %s, and is done at %s", step.action, s.At, now)
		}
	}
}

func TestRetentionExplainSaysWhyUploadsAreHeld(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	r := newStoreRig(t, harness.SharedMinIO(t).NewBucket(t, "s3"), harness.Settings{
		"transaction.state.log.num.partitions": "1", "remote.log.manager.copy.max.bytes.per.second": "5000",
	})
	r.Start()
	term := terminal{t: t, Endpoint: &r.Endpoint}
	ledger := r.NewTopic("orders", 1, harness.Settings{"segment.ms": "1"}, harness.EvictAtOnce())

	open := term.begins("billing", "a")
	term.awaits("retention explain orders", `^0 +1 +upload +0-0 .* held: open transaction(.*\n)+0 +1 +evict +0-0 .* held: not uploaded`)

	outage := r.store.Inject(storeproxy.Fault{Refuse: storeproxy.AccessDenied}, storeproxy.Writes(), keysOf("orders", ""))
	term.ends(open, kgo.TryCommit)
	term.awaits("retention explain orders", `^0 +1 +upload +0-1 .* held: store(.*\n)+PROBLEM: broker 1, partition 0: .*(?i:denied)`)
	outage.Lift()
	r.AwaitCold("orders")

	// The limit lends the first of them its bytes, and then has a long debt.
	ledger.Produce(t, r.producer, harness.Load{Batches: 1, Records: 1, Size: 900_000})
	r.AwaitCold("orders")
	ledger.Produce(t, r.producer, harness.Load{Batches: 1, Records: 1, Size: 10})
	term.awaits("retention explain orders", `^0 +1 +upload +3-3 .* held: rate limit`)
}

func TestRetentionExplainIsExactWithinAPageOrSaysThatItIsNot(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	r := newStoreRig(t, harness.SharedMinIO(t).NewBucket(t, "s3"))
	r.Start()
	term := terminal{t: t, Endpoint: &r.Endpoint}
	// Segments 64 to 127 go into a page.
	const segments, old = 200, 100
	ledger := r.NewTopic("orders", 1, harness.Settings{"segment.ms": "1000"}, harness.EvictAtOnce())
	for i := range segments {
		harness.Check(t, ledger.Send(harness.Context(t), r.producer, ledger.NextAt(0, 10, time.Now().Add(time.Duration(i-segments)*10*time.Minute))))
	}
	r.AwaitCold("orders")
	change := fmt.Sprintf("orders --retention %dm", (segments-old)*10+9)

	outage := r.store.Inject(storeproxy.Fault{Refuse: storeproxy.AccessDenied}, storeGets)
	term.succeeds("retention explain "+change, `^0 +1 +delete +0-63 .* now`, `^0 +1 +delete +64-127 .* at the latest in`,
		`^PROBLEM: broker 1, partition 0: `, `^The change deletes 64 records`, `^The change may delete up to`)
	outage.Lift()
	term.awaits("retention explain "+change, `^The change deletes 100 records.*\n\z`)

	term.succeeds("topic alter " + change)
	term.awaits("retention explain orders", `^0 +1 +delete +100-100 .* in \d`)
	if got := r.Offsets("orders", harness.Earliest); !maps.Equal(got, harness.Offsets{0: old}) {
		t.Errorf("the log starts at %v, want %d", got, old)
	}
}

func TestRetentionExplainForeseesACompaction(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t, harness.EagerCleaner(), harness.Settings{"log.cleaner.threads": "0"})
	term := terminal{t: t, Endpoint: &b.Endpoint}
	b.CreateTopic("prices", 1)
	term.typing("a:1\na:2\n").succeeds("produce prices --key-separator :")
	// The records are all in the active segment, which the change closes.
	term.succeeds("retention explain prices --cleanup compact --segment-age 1ms -c min.compaction.lag.ms=7200000",
		`^0 +1 +compact +0-1 .* in (1h59m|2h0m) +min\.compaction\.lag\.ms$`, `^The change deletes no records`)
	if result := b.CLI("", strings.Fields("topic alter prices --cleanup compact -c max.compaction.lag.ms=1")...); result.Code != 0 || !strings.Contains(result.Stderr, "compacted at once") {
		t.Errorf("got %+v", result)
	}
	term.succeeds("retention explain prices", `^0 +1 +compact +0-1 .* held: cleaner off`, `^Held: cleaner off: `)

	_, err := b.Admin().AlterBrokerConfigs(harness.Context(t), []kadm.AlterConfig{{Name: "log.cleaner.threads", Value: new("1")}})
	harness.Check(t, err)
	term.awaits("consume prices -e", `\A2\n\z`)
}

func TestTopicAlterWorksOnABrokerThatMakesNoForecasts(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	k := harness.StartKafka(t, nil)
	k.CreateTopic("orders", 1)
	terminal{t: t, Endpoint: &k.Endpoint}.fails("retention explain orders", "makes no forecasts")
	result := k.CLI("", "topic", "alter", "orders", "--retention", "1h")
	if result.Code != 0 || !strings.Contains(result.Stderr, "Cannot tell whether this change deletes records") || k.TopicSettings("orders")["retention.ms"] != anHour {
		t.Errorf("got %+v", result)
	}
}
