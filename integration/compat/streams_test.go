package compat

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

// The topics of CountWords.java, of which it makes the last two itself.
const (
	linesTopic     = "lines"
	countsTopic    = "counts"
	wordsTopic     = "counter-words-repartition"
	changelogTopic = "counter-counts-changelog"
)

// With no cache the application writes every count, so each word's must run 1, 2, 3
// and so on: a record that is lost, repeated or wrongly shown breaks the run.
func TestClientKafkaStreamsCountsExactlyThroughKills(t *testing.T) {
	c := startCluster(t, harness.EagerCleaner(), harness.Settings{
		"broker.session.timeout.ms": "3000", "log.local.retention.bytes": "0",
	})
	small := harness.SegmentsOf(5)
	lines := c.NewTopic(linesTopic, 3, harness.SegmentsOf(100))
	c.NewTopic(countsTopic, 3, small)
	app := newCounter(t, c, small)
	app.start(t.TempDir())
	feed := c.StartWorkload(lines, harness.Pace{Every: 50 * time.Millisecond, Size: 30})
	app.awaitProgress()

	harness.Eventually(t, "the changelog, from which state is restored, is compacted", func() error {
		if end := sum(c.Offsets(changelogTopic, harness.Latest)); int64(len(c.ReadAll(changelogTopic, kgo.KeepControlRecords()))) >= end {
			return fmt.Errorf("it has all of its first %d offsets", end)
		}
		return nil
	})

	// Between them the brokers lead every partition and are every coordinator.
	for i, b := range c.Brokers {
		app.freezeInTransaction()
		b.Kill()
		switch i {
		case 0:
			app.Signal(syscall.SIGCONT)
		case 1: // It has the same transactional id, and fences its last run.
			app.Kill()
			app.start(app.stateDir)
		case 2: // It has a new id, so the open transaction must time out.
			app.Kill()
			app.start(t.TempDir())
		}
		app.awaitProgress()
		c.Start(b)
		for _, topic := range []string{linesTopic, countsTopic, wordsTopic, changelogTopic, "__consumer_offsets", "__transaction_state"} {
			c.AwaitInSync(topic)
		}
	}

	feed.Finish()
	want, total := map[string]int{}, 0
	for _, r := range c.ReadAll(linesTopic) {
		for word := range strings.FieldsSeq(string(r.Value)) {
			want[word]++
			total++
		}
	}
	app.await("every word is counted", func() bool { return app.updates >= total })
	awaitStable(t, c, countsTopic)
	if !maps.Equal(app.counts, want) {
		t.Errorf("the counts are %v, want %v", app.counts, want)
	}

	// What was read as it came reads the same from the bucket.
	c.MakeCold(countsTopic)
	cold := tally{counts: map[string]int{}}
	for _, r := range readCommitted(&c.Endpoint, countsTopic) {
		cold.add(t, r)
	}
	if !maps.Equal(cold.counts, want) {
		t.Errorf("the counts in the bucket are %v, want %v", cold.counts, want)
	}
	aborted := len(readRecords(&c.Endpoint, countsTopic)) - total
	if aborted <= 0 {
		t.Errorf("the kills aborted no record")
	}
	t.Logf("%d occurrences of %d words; %d counts were aborted", total, len(want), aborted)
}

// tally is the latest count of each word.
type tally struct {
	counts  map[string]int
	updates int
}

func (y *tally) add(t *testing.T, r *kgo.Record) {
	t.Helper()
	word := string(r.Key)
	if string(r.Value) != strconv.Itoa(y.counts[word]+1) {
		t.Fatalf("the count of %q goes from %d to %s at offset %d of partition %d", word, y.counts[word], r.Value, r.Offset, r.Partition)
	}
	y.counts[word]++
	y.updates++
}

// counter is the application's latest run, and a read_committed consumer of its counts.
type counter struct {
	*harness.Process
	tally
	t        *testing.T
	c        *harness.Cluster
	program  program
	args     []string
	stateDir string
	reader   *kgo.Client
	next     harness.Offsets // of reader
}

func newCounter(t *testing.T, c *harness.Cluster, ofTopics harness.Settings) *counter {
	args := []string{
		linesTopic, countsTopic, "application.id=counter", "bootstrap.servers=" + c.Addr,
		"processing.guarantee=exactly_once_v2", "statestore.cache.max.bytes=0", "commit.interval.ms=500",
		"repartition.purge.interval.ms=1000", "replication.factor=3",
		"consumer.session.timeout.ms=6000", "consumer.heartbeat.interval.ms=500",
	}
	for key, value := range ofTopics {
		args = append(args, "topic."+key+"="+value)
	}
	next := harness.Offsets{0: 0, 1: 0, 2: 0}
	return &counter{
		t: t, c: c, args: args, tally: tally{counts: map[string]int{}}, next: next,
		program: harness.CompileJava(t, "streams-"+harness.KafkaVersion, "testdata/CountWords.java"),
		reader:  c.Consumer(countsTopic, next, kgo.FetchIsolationLevel(kgo.ReadCommitted())),
	}
}

func (a *counter) start(stateDir string) {
	cmd := a.program(a.t, append(a.args, "state.dir="+stateDir)...)
	// RocksDB unpacks its library, which a killed JVM leaves behind.
	cmd.Env = append(cmd.Env, "ROCKSDB_SHAREDLIB_DIR="+a.t.TempDir())
	a.Process, a.stateDir = startLogged(a.t, cmd), stateDir
}

// await reads and checks counts until done reports true.
func (a *counter) await(what string, done func() bool) {
	a.t.Helper()
	for ctx := harness.Context(a.t); !done(); {
		fetches := a.reader.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			a.t.Fatalf("gave up waiting until %s, at offsets %v (the application runs: %t): %v", what, a.next, a.Running(), err)
		}
		for r := range fetches.RecordsAll() {
			a.add(a.t, r)
			a.next[r.Partition] = r.Offset + 1
		}
	}
}

// awaitProgress waits until every partition has a count that was written, and
// committed, after the call.
func (a *counter) awaitProgress() {
	a.t.Helper()
	end := a.c.Offsets(countsTopic, harness.Latest)
	a.await("new counts are committed", func() bool {
		return !slices.ContainsFunc([]int32{0, 1, 2}, func(p int32) bool { return a.next[p] <= end[p] })
	})
}

// freezeInTransaction stops the application while it has written counts and not yet
// asked to commit them.
func (a *counter) freezeInTransaction() {
	a.t.Helper()
	harness.Eventually(a.t, "the application is caught in a transaction", func() error {
		a.Freeze()
		withheld, err := unstable(a.t, a.c, countsTopic)
		if err == nil {
			var listed kadm.ListedTransactions
			if listed, err = a.c.Admin().ListTransactions(harness.Context(a.t), nil, []string{"Ongoing"}); withheld > 0 && len(listed) > 0 {
				return nil
			}
		}
		a.Signal(syscall.SIGCONT)
		return errors.Join(fmt.Errorf("%d counts are withheld", withheld), err)
	})
}
