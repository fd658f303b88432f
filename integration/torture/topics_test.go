//go:build linux

package torture

import (
	"fmt"
	"strconv"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/history"
)

const doomedTopic = "doomed"

// A shape is what a topic is created as, and what is written to it.
type shape struct {
	name       string
	partitions int32
	settings   harness.Settings
	policy     history.Policy
	valueBytes int
}

func (s shape) internal() bool { return s.name == offsetsTopic || s.name == transactionsTopic }

// A topic is one life of a shape.
type topic struct {
	shape
	life   int
	id     [16]byte
	logs   []*history.Log
	crew   *crew       // its clients
	doomed atomic.Bool // its deletion has been asked for, so they may meet any error
}

// employ creates the topics and sets their clients to work.
func (r *run) employ() {
	// Replicas roll at different offsets.
	rolling := harness.Settings{"segment.ms": "1500", "segment.jitter.ms": "700"}
	tiered := rolling.With(harness.Settings{"local.retention.bytes": strconv.Itoa(localBytes)})
	compacted := rolling.With(harness.Settings{"cleanup.policy": "compact", "max.compaction.lag.ms": "1500", "delete.retention.ms": "500"})
	// A record of that topic is not compressed, and its headings take less than the rest of this.
	const retentionBytes, largestRecord = 400_000, 1100

	plain := r.create(shape{"plain", 3, tiered, history.Policy{}, 60})
	copies := r.create(shape{"copies", 3, tiered, history.Policy{Copy: true}, 60})
	orders := r.create(shape{"orders", 2, tiered, history.Policy{}, 60})
	keyed := r.create(shape{"keyed", 2, compacted, history.Policy{Compacted: true}, 60})
	shelved := r.create(shape{"shelved", 2, compacted.With(tiered).With(harness.Settings{"remote.storage.enable": "true"}), history.Policy{Compacted: true}, 60})
	expiring := r.create(shape{
		"expiring", 1, tiered.With(harness.Settings{"retention.bytes": strconv.Itoa(retentionBytes)}),
		history.Policy{Keep: retentionBytes / largestRecord}, 1000,
	})
	r.create(shape{name: offsetsTopic, partitions: 2, settings: compacted})
	r.create(shape{name: transactionsTopic, partitions: 2, settings: compacted})

	plain.crew.hire("writer", write(plain, 20, busiestCodec()))
	keyed.crew.hire("writer", write(keyed, 10, kgo.ZstdCompression()))
	shelved.crew.hire("writer", write(shelved, 5, kgo.SnappyCompression()))
	expiring.crew.hire("writer", write(expiring, 6, kgo.NoCompression()))
	for _, flow := range harness.Flows() {
		orders.crew.hire("transactor-"+string(flow), transact(flow, orders, keyed, shelved))
		copies.crew.hire("copier-"+string(flow), copyOnce(flow, plain, copies))
	}
	for _, name := range []string{"a", "b"} {
		plain.crew.hire("classic-"+name, share(plain, "classic"))
		plain.crew.hire("modern-"+name, share(plain, "modern", kgo.ServerSideBalancer()))
	}
	for _, t := range []*topic{plain, copies, orders, keyed, shelved} {
		t.crew.hire("tail", tail(t))
		t.crew.hire("inspector", inspect(t))
	}
	expiring.crew.hire("inspector", inspect(expiring))
	expiring.crew.hire("clerk", clerk(expiring))
	r.employOnDoomed(r.create(shape{doomedTopic, 2, tiered, history.Policy{}, 60}))
}

// busiestCodec is LZ4, except under the race detector. That has sync.Pool drop buffers at
// random, so LZ4 batches would cost their readers new ones of 4 MiB, and starve the brokers.
func busiestCodec() kgo.CompressionCodec {
	if harness.Race() {
		return kgo.SnappyCompression()
	}
	return kgo.Lz4Compression()
}

func (r *run) employOnDoomed(t *topic) {
	t.crew.hire("writer", write(t, 10, kgo.SnappyCompression()))
	t.crew.hire("tail", tail(t))
	t.crew.hire("inspector", inspect(t))
}

func (r *run) create(s shape) *topic {
	harness.Check(r.t, r.admin.create(harness.Context(r.t), s))
	var id [16]byte
	harness.Eventually(r.t, "the brokers know "+s.name, func() (err error) {
		id, err = r.admin.agreedID(harness.Context(r.t), s.name)
		return err
	})
	return r.newLife(s, id)
}

func (r *run) newLife(s shape, id [16]byte) *topic {
	t := &topic{shape: s, id: id, life: 1}
	if last := r.topics[s.name]; last != nil {
		t.life = last.life + 1
	}
	for index := range s.partitions {
		t.logs = append(t.logs, &history.Log{Name: fmt.Sprintf("%s.%d-%d", s.name, t.life, index), Policy: s.policy})
	}
	t.crew = r.newCrew(t)
	r.topics[s.name], r.logs = t, append(r.logs, t.logs...)
	return t
}
