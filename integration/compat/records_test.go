package compat

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

// partitions is how many a topic has here: two for each broker to lead.
const partitions = 6

// feed writes a topic through a producer that takes lines of key and value, split
// by a tab, and picks each line's partition by its key.
type feed struct {
	t        *testing.T
	c        *harness.Cluster
	topic    string
	producer func() *exec.Cmd
	sent     int
}

// write has more lines produced, and returns their records as franz-go reads
// them. Each line must be stored once, and in order within its partition.
func (f *feed) write() []*kgo.Record {
	f.t.Helper()
	const count = 300
	random := rand.New(rand.NewPCG(uint64(f.sent), 0))
	var lines []string
	for range count {
		lines = append(lines, fmt.Sprintf("%s-%d\t%s❄\n", f.topic, f.sent, harness.Text(random, 100+random.IntN(900))))
		f.sent++
	}
	from, cmd := f.c.Offsets(f.topic, harness.Latest), f.producer()
	cmd.Stdin = strings.NewReader(strings.Join(lines, ""))
	harness.Output(f.t, cmd)
	// A producer that asks for one acknowledgement is gone before the followers have its records.
	harness.Eventually(f.t, "the lines are committed", func() error {
		if end := f.c.Offsets(f.topic, harness.Latest); sum(end) != int64(f.sent) {
			return fmt.Errorf("%s ends at %v after %d lines", f.topic, end, f.sent)
		}
		return nil
	})

	var records []*kgo.Record
	previous := map[int32]int{}
	f.c.Scan(f.topic, from, func(r *kgo.Record) {
		number := slices.Index(lines, keyAndValue(r)) + 1
		if number <= previous[r.Partition] {
			f.t.Fatalf("%s is foreign, repeated or out of order: %q", f.topic, placed(r))
		}
		lines[number-1], previous[r.Partition] = "", number
		records = append(records, r)
	})
	if len(previous) != partitions {
		f.t.Fatalf("only %d partitions of %s were written", len(previous), f.topic)
	}
	return records
}

// writeCold is write, after which all of the topic is in the bucket alone.
func (f *feed) writeCold() []*kgo.Record {
	f.t.Helper()
	records := f.write()
	f.c.MakeCold(f.topic)
	return records
}

func sum(offsets harness.Offsets) (total int64) {
	for _, offset := range offsets {
		total += offset
	}
	return total
}

// A format is how a consumer prints a record.
type format func(*kgo.Record) string

func keyAndValue(r *kgo.Record) string { return fmt.Sprintf("%s\t%s\n", r.Key, r.Value) }

func placed(r *kgo.Record) string {
	return fmt.Sprintf("%d\t%d\t%s\t%s\n", r.Partition, r.Offset, r.Key, r.Value)
}

// member is a consumer that runs until it is told to leave its group.
type member struct {
	*harness.Process
	t      *testing.T
	format format
	seen   int // bytes of its output that have been compared
}

func startMember(t *testing.T, cmd *exec.Cmd, f format) *member {
	return &member{Process: startLogged(t, cmd), t: t, format: f}
}

// unseen returns the whole lines that have been printed and not yet compared.
func (m *member) unseen() string {
	text := m.Stdout()[m.seen:]
	return text[:strings.LastIndexByte(text, '\n')+1]
}

// leave ends the consumer, which must have printed nothing more.
func (m *member) leave() {
	m.t.Helper()
	m.Signal(syscall.SIGTERM)
	const jvmOnSIGTERM = 128 + int(syscall.SIGTERM)
	if code := m.Wait(m.t).Code; code != 0 && code != jvmOnSIGTERM {
		m.t.Errorf("a consumer exited with %d", code)
	}
	if extra := m.unseen(); extra != "" {
		m.t.Errorf("a consumer also printed:\n%.1000s", extra)
	}
}

// expectRead waits until the members between them have printed just these records,
// each once and every partition in order. It returns how many each printed.
func expectRead(t *testing.T, records []*kgo.Record, members ...*member) (shares []int) {
	t.Helper()
	harness.Eventually(t, "the records are consumed", func() error {
		printed, ended := 0, false
		for _, m := range members {
			ended = ended || !m.Running()
			printed += strings.Count(m.unseen(), "\n")
		}
		if printed < len(records) && !ended {
			return fmt.Errorf("%d of %d have been", printed, len(records))
		}
		return nil
	})

	due := map[string]*kgo.Record{}
	for _, r := range records {
		due[members[0].format(r)] = r
	}
	for _, m := range members {
		text, next := m.unseen(), map[string]int64{}
		for line := range strings.Lines(text) {
			r, ok := due[line]
			if !ok {
				t.Fatalf("a consumer printed a record that is wrong or was consumed before: %q", line)
			}
			partition := fmt.Sprint(r.Topic, "-", r.Partition)
			if r.Offset < next[partition] {
				t.Fatalf("a consumer printed offset %d of %s after offset %d", r.Offset, partition, next[partition]-1)
			}
			next[partition] = r.Offset + 1
			delete(due, line)
		}
		m.seen += len(text)
		shares = append(shares, strings.Count(text, "\n"))
	}
	if len(due) > 0 {
		t.Fatalf("a consumer ended with %d of %d records unread", len(due), len(records))
	}
	return shares
}

// expectShared is expectRead for members that must each have had a part.
func expectShared(t *testing.T, records []*kgo.Record, members ...*member) {
	t.Helper()
	if shares := expectRead(t, records, members...); slices.Contains(shares, 0) {
		t.Errorf("the members read %v records", shares)
	}
}
