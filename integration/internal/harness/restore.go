package harness

import (
	"encoding/json"
	"errors"
	"os/exec"
	"slices"
	"time"
)

// Restored is the report of a restore.
type Restored struct {
	ClusterID  string `json:"cluster_id"`
	Generation int32
	Topics     []struct {
		Name       string
		Partitions []RestoredPartition
	}
	Offsets struct {
		Groups []struct {
			ID    string
			Saved time.Time
		}
	}
}

// RestoredPartition is a partition in that report.
type RestoredPartition struct {
	Start, End int64
	Cut        []CutTransaction `json:"cut_transactions"`
}

// CutTransaction is one whose marker is not restored.
type CutTransaction struct {
	ProducerID int64 `json:"producer_id"`
	First      int64 `json:"first_offset"`
	Committed  bool
}

// Partitions returns none for a topic that is not restored.
func (r Restored) Partitions(topic string) []RestoredPartition {
	for _, t := range r.Topics {
		if t.Name == topic {
			return t.Partitions
		}
	}
	return nil
}

// Ends returns the offsets that a topic's partitions are restored to.
func (r Restored) Ends(topic string) Offsets {
	ends := Offsets{}
	for i, p := range r.Partitions(topic) {
		ends[int32(i)] = p.End
	}
	return ends
}

// RestoreCommand prepares a `firn restore` with the settings of a broker.
func (b *Broker) RestoreCommand(flags ...string) *exec.Cmd {
	b.t.Helper()
	cmd := Firn(b.t, slices.Concat([]string{"restore"}, b.Args, flags)...)
	for _, assignment := range b.Settings.assignments() {
		cmd.Args = append(cmd.Args, "--override", assignment)
	}
	cmd.Dir, cmd.Env = b.Dir, append(cmd.Env, b.Env...)
	return cmd
}

// Restore runs that command, which must succeed.
func (b *Broker) Restore(flags ...string) (r Restored) {
	b.t.Helper()
	must(b.t, "decode the report", json.Unmarshal([]byte(Output(b.t, b.RestoreCommand(append(flags, "--json")...))), &r))
	return r
}

// CutAt returns a copy of the ledger in which nothing from those offsets on is acknowledged.
func (l *Ledger) CutAt(end Offsets) *Ledger {
	l.mu.Lock()
	defer l.mu.Unlock()
	cut := NewLedger(l.Topic, len(l.entries))
	for partition, entries := range l.entries {
		for _, e := range entries {
			if e.offset >= end[int32(partition)] {
				e.offset = unacknowledged
			}
			cut.entries[partition] = append(cut.entries[partition], e)
		}
	}
	return cut
}

// Abandon stops a workload whose cluster is gone for good.
func (w *Workload) Abandon() {
	w.failure.Store(new(errors.New("abandoned")))
	w.stop()
	w.running.Wait()
	w.producer.Close()
	w.consumer.Close()
}
