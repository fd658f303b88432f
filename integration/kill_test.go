package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

// A phase is work that a kill can cut short.
type phase string

const (
	inRoll     phase = "roll"
	inUpload   phase = "upload"
	inEviction phase = "eviction"
)

func TestKillsUnderLoadKeepEveryAcknowledgedRecordExactlyOnce(t *testing.T) {
	t.Parallel()
	kills, perPhase := harness.Size(4, 50), harness.Size(1, 10)
	harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
		k := &killer{t: t, store: storeproxy.Start(t, bucket.Server.Addr), random: rand.New(rand.NewPCG(3, 3))}
		k.Broker = harness.StartBroker(t, bucket.Settings(), harness.Settings{"remote.storage.endpoint": k.store.URL})
		tenBatches := harness.EvictAtOnce().With(harness.SegmentsOf(10))
		k.ledgers = []*harness.Ledger{
			k.NewTopic("plain", 2, tenBatches),
			// An fsync before each answer leaves more batches stored and unacknowledged,
			// which their producer then sends again.
			k.NewTopic("flushed", 1, tenBatches, harness.Settings{"flush.messages": "1"}),
		}
		var workloads []*harness.Workload
		for _, ledger := range k.ledgers {
			workloads = append(workloads, k.StartWorkload(ledger, harness.Pace{Every: 4 * time.Millisecond, Size: 2000}))
		}

		// A kill is aimed at a phase and can miss, so only what it leaves counts.
		aims := []func(){k.killInRoll, k.killInUpload, k.killInEviction, k.killAnywhere}
		landed, n := map[phase]int{}, 0
		for ; n < kills || min(landed[inRoll], landed[inUpload], landed[inEviction]) < perPhase; n++ {
			if n == kills+100 {
				t.Fatalf("%d kills landed in %v, want %d in each phase", n, landed, perPhase)
			}
			k.awaitAcknowledgements(1)
			aims[n%len(aims)]()
			k.Wait()
			for cut := range k.cutShort() {
				landed[cut]++
			}
			k.store.Forget()
			k.Start()
		}

		k.awaitAcknowledgements(1)
		for _, workload := range workloads {
			workload.Finish()
		}
		for _, ledger := range k.ledgers {
			k.MakeCold(ledger.Topic)
			k.Verify(ledger)
			t.Logf("%s ends at %v, in %d segments", ledger.Topic, ledger.End(), len(bucket.Segments(ledger.Topic, 0)))
		}
		t.Logf("%d kills landed in %v", n, landed)

		// The count is worth something only if a broker at rest adds nothing to it.
		k.Stop()
		if cut := k.cutShort(); len(cut) > 0 {
			t.Errorf("a clean stop seems to have cut short %v", cut)
		}
	})
}

// killer sends a busy broker SIGKILL at chosen moments.
type killer struct {
	*harness.Broker
	t       *testing.T
	store   *storeproxy.Proxy // remembers the requests of the latest start
	random  *rand.Rand
	ledgers []*harness.Ledger
}

// awaitAcknowledgements waits until every partition has had n more.
func (k *killer) awaitAcknowledgements(n int64) {
	for _, ledger := range k.ledgers {
		before := ledger.End()
		harness.Eventually(k.t, ledger.Topic+" takes records", func() error {
			for partition, end := range ledger.End() {
				if end < before[partition]+n {
					return fmt.Errorf("partition %d is at %d", partition, end)
				}
			}
			return nil
		})
	}
}

// killWhen watches without a pause, since a phase may last under a millisecond.
func (k *killer) killWhen(what string, due func() bool) {
	for deadline := time.Now().Add(harness.Patience); !due(); {
		if time.Now().After(deadline) || !k.Running() {
			k.t.Fatalf("gave up waiting until %s", what)
		}
	}
	k.Process().Signal(syscall.SIGKILL)
}

func (k *killer) anyTopic() string { return k.ledgers[k.random.IntN(len(k.ledgers))].Topic }

func (k *killer) killAnywhere() {
	k.awaitAcknowledgements(k.random.Int64N(50))
	k.Process().Signal(syscall.SIGKILL)
}

func (k *killer) killInRoll() {
	topic := k.anyTopic()
	active := slices.Max(k.LocalSegments(topic, 0))
	k.killWhen("a segment is created", func() bool {
		return slices.ContainsFunc(k.LocalSegments(topic, 0), func(base int64) bool { return base > active })
	})
}

// killInUpload strikes just before or just after the store takes an object.
func (k *killer) killInUpload() {
	process := k.Process()
	kill := func(storeproxy.Request) { process.Kill() }
	fault := []storeproxy.Fault{{Before: kill, Hang: true}, {After: kill}}[k.random.IntN(2)]
	object := []string{`\.log$`, `\.meta$`, `/manifest\.`}[k.random.IntN(3)]
	defer k.store.Inject(fault, storeproxy.Ops(storeproxy.Put), storeproxy.Key(object), storeproxy.First(1)).Lift()
	harness.Eventually(k.t, "an upload gets to "+object, func() error {
		if process.Running() {
			return errors.New("the broker still runs")
		}
		return nil
	})
}

// killInEviction lets segments pile up, so that many are evicted in one go.
func (k *killer) killInEviction() {
	topic := k.anyTopic()
	held := k.store.Inject(storeproxy.Fault{Hold: true}, storeproxy.Ops(storeproxy.Put))
	var victim string
	before := len(k.LocalSegments(topic, 0))
	harness.Eventually(k.t, "segments pile up", func() error {
		logs := k.LocalFiles(topic, 0, "*.log")
		if len(logs) < min(before, 8)+8 {
			return fmt.Errorf("there are %d", len(logs))
		}
		victim = logs[min(before, 8)+1]
		return nil
	})
	held.Lift()
	k.killWhen(victim+" is evicted", func() bool {
		_, err := os.Stat(victim)
		return err != nil
	})
}

// cutShort tells from a dead broker's files and store calls what it was doing.
func (k *killer) cutShort() map[phase]bool {
	found := map[phase]bool{}
	for _, ledger := range k.ledgers {
		for partition := range ledger.Start() {
			bases := k.LocalSegments(ledger.Topic, partition)
			rounds, unlisted := k.uploadRounds(ledger.Topic, partition)

			// A roll begins with a new segment, and ends when the checkpoint names it.
			found[inRoll] = found[inRoll] || k.checkpointed(ledger.Topic, partition) < bases[len(bases)-1]
			found[inUpload] = found[inUpload] || unlisted
			// One manifest's segments are evicted together, each with its indexes.
			halfGone := func(round []int64) bool { return slices.Index(round, bases[0]) > 0 }
			orphanIndex := func(file string) bool { return harness.BaseOffset(file) < bases[0] }
			found[inEviction] = found[inEviction] || slices.ContainsFunc(rounds, halfGone) ||
				slices.ContainsFunc(k.LocalFiles(ledger.Topic, partition, "*index"), orphanIndex)
		}
	}
	maps.DeleteFunc(found, func(_ phase, cut bool) bool { return !cut })
	return found
}

// uploadRounds returns the base offsets of the segments that each manifest added,
// and whether a segment was sent after the last manifest.
func (k *killer) uploadRounds(topic string, partition int32) (rounds [][]int64, unlisted bool) {
	var round []int64
	folder := storeproxy.Key(fmt.Sprintf(`/topics/%s-[^/]+/%d/`, topic, partition))
	for _, put := range k.store.Requests(storeproxy.Ops(storeproxy.Put), folder) {
		switch name := path.Base(put.Key); {
		case strings.HasSuffix(name, ".log"):
			round = append(round, harness.BaseOffset(name))
		case strings.HasPrefix(name, "manifest.") && put.OK():
			slices.Sort(round)
			rounds, round = append(rounds, round), nil
		}
	}
	return rounds, len(round) > 0
}

// checkpointed returns the base offset of the segment that the checkpoint is in.
func (k *killer) checkpointed(topic string, partition int32) int64 {
	var checkpoint struct{ Synced struct{ Segment int64 } }
	data, err := os.ReadFile(filepath.Join(k.PartitionDir(topic, partition), "checkpoint.json"))
	if err == nil {
		err = json.Unmarshal(data, &checkpoint)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		k.t.Fatal(err)
	}
	return checkpoint.Synced.Segment
}
