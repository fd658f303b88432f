// Package differential sends the same seeded requests to a cluster of Firn and
// one of Apache Kafka, and compares every field of the answers. The differences
// that it allows are those of docs/compatibility.md.
package differential

import (
	"flag"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/protocol"
)

func TestMain(m *testing.M) { harness.Main(m) }

const defaultSeed = 1

var seed = flag.Uint64("seed", defaultSeed, "of the requests that are sent to Firn and to Kafka")

// histories are played in turn to the same two clusters. Each changes only
// topics and groups of its own, so -run can pick any.
var histories = []struct {
	name string
	play func(*history)
}{
	{"reads", (*history).playReads},
	{"sessions", (*history).playSessions},
	{"writes", (*history).playWrites},
	{"departures", (*history).playDepartures},
	{"cluster", (*history).playCluster},
	{"topics", (*history).playTopics},
	{"moves", (*history).playMoves},
	{"offsets", (*history).playOffsets},
	{"classic", (*history).playClassicGroups},
	{"consumer", (*history).playConsumerGroups},
	{"transactions", (*history).playTransactions},
	{"settings", (*history).playSettings},
}

func TestKafkaToolBrokersAndFirnAnswerSeededRequestsAlike(t *testing.T) {
	harness.OnlyFull(t)
	w := startWorld(t)
	played := 0
	for _, h := range histories {
		t.Run(h.name, func(t *testing.T) {
			played++
			h.play(w.begin(t, h.name))
		})
	}
	if played == len(histories) {
		w.checkCoverage(t)
	}
}

// An apiVersion is one version of one request.
type apiVersion struct {
	key     kmsg.Key
	version int16
}

// A tally counts the comparisons at one version.
type tally struct{ all, withoutError, denied int }

// onlyGuarded are the requests that no history here sends, since these brokers have no security settings.
var onlyGuarded = on(kmsg.SASLHandshake, kmsg.SASLAuthenticate, kmsg.DescribeACLs, kmsg.CreateACLs, kmsg.DeleteACLs,
	kmsg.DescribeClientQuotas, kmsg.AlterClientQuotas, kmsg.DescribeUserSCRAMCredentials, kmsg.AlterUserSCRAMCredentials)

func (w *world) checkCoverage(t *testing.T) {
	total := 0
	for _, api := range protocol.NewTable().Versions() {
		for version := api.MinVersion; version <= api.MaxVersion; version++ {
			at := apiVersion{kmsg.Key(api.ApiKey), version}
			if slices.Contains(onlyGuarded, at.key) {
				continue
			}
			n := w.compared[at]
			total += n.all
			refused := at.key == kmsg.Produce && version < firstProduceOfBatches
			if n.all == 0 || n.withoutError == 0 && !refused {
				t.Errorf("%s version %d was compared %d times, never in an answer without an error", at.key.Name(), version, n.all)
			}
		}
	}
	t.Logf("compared %d answers at %d versions", total, len(w.compared))
	if *seed != defaultSeed {
		return // which need not come upon each rare case
	}
	for i, d := range differences {
		if !w.met[i] && !d.guarded {
			t.Errorf("no answer showed difference %d, %q: drop it, or have a generator provoke it", i, d.name)
		}
	}
}
