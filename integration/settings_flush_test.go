package integration

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

// tracingSyncs starts a broker under strace, and returns a count of the syncs
// of a partition's segments. A sync is in the trace before the broker learns its result.
func tracingSyncs(t *testing.T, settings harness.Settings) (*wire, func(wirePartition) string) {
	trace := filepath.Join(t.TempDir(), "trace")
	b := harness.NewBroker(t, settings)
	b.Wrapper = []string{harness.Tool(t, "strace"), "-D", "-f", "-y", "-e", "trace=fsync,fdatasync", "-e", "signal=none", "-o", trace}
	b.Start()
	w := dialWire(t, b.Addr)
	return w, func(p wirePartition) string {
		calls, err := os.ReadFile(trace)
		w.must(err)
		return strconv.Itoa(len(regexp.MustCompile(`sync\(\d+<.*/`+p.topic+`-0/\d+\.log>`).FindAll(calls, -1)))
	}
}

func TestFlushMessagesSyncsBeforeTheAnswer(t *testing.T) {
	t.Parallel()
	w, syncs := tracingSyncs(t, harness.Settings{"log.flush.interval.messages": "4"})
	inheriting, each, never := w.newTopic(1), w.newTopic(1, "flush.messages=1"), w.newTopic(1, "flush.messages=1000")
	for written := 1; written <= 6; written++ {
		for p, want := range map[wirePartition]int{inheriting: written / 2, each: written, never: 0} {
			w.expect("a write", w.produce(produceTo(12, 1, p, draftOf(2).encode())), strconv.Itoa(2*written-2))
			w.expect("the syncs of "+p.topic, syncs(p), strconv.Itoa(want))
		}
	}
	altered := w.newTopic(1)
	w.expect("alter", w.editSettings(1, false, altered.resource(), "flush.messages=1"), "ok")
	w.fill(altered, draftOf(1))
	w.expect("the syncs under the new setting", syncs(altered), "1")
}

func TestFlushMsSyncsAQuietPartition(t *testing.T) {
	t.Parallel()
	w, syncs := tracingSyncs(t, harness.Settings{"log.flush.interval.ms": "100"})
	inheriting, patient := w.newTopic(1), w.newTopic(1, "flush.ms=3600000")
	w.fill(patient, draftOf(1))
	for written := 1; written <= 3; written++ {
		w.fill(inheriting, draftOf(1))
		w.await("a sync for each lone batch", func() string { return syncs(inheriting) }, strconv.Itoa(written))
	}
	w.expect("the syncs of a topic that can wait", syncs(patient), "0")
	w.expect("alter", w.replaceSettings(2, false, patient.resource()), "ok")
	w.await("a sync under the new setting", func() string { return syncs(patient) }, "1")
}
