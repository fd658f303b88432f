package integration

import (
	"maps"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

func TestEachListenerAdvertisesItsOwnAddress(t *testing.T) {
	t.Parallel()
	b, outer := harness.NewBroker(t), harness.FreeAddr(t)
	_, port, _ := net.SplitHostPort(harness.FreeAddr(t))
	forwarded := "localhost:" + port // as a port forwarder would have it
	b.Settings = b.Settings.With(harness.Settings{
		"listeners":                      "INNER://" + b.Addr + ",OUTER://" + outer,
		"advertised.listeners":           "INNER://" + b.Addr + ",OUTER://" + forwarded,
		"listener.security.protocol.map": "INNER:PLAINTEXT,OUTER:PLAINTEXT",
	})
	b.Start()
	p := dialWire(t, b.Addr).newTopic(1)
	for bound, advertised := range map[string]string{b.Addr: b.Addr, outer: forwarded} {
		w := dialWire(t, bound)
		w.expect("Metadata", w.brokers(12), "1 at "+advertised)
		w.expect("DescribeCluster", w.describeCluster(2, 1), "1 at "+advertised)
		w.fill(p, draftOf(1))
	}
	if records := b.ReadAll(p.topic); len(records) != 2 {
		t.Errorf("%d records came through the two listeners", len(records))
	}

	b.Stop()
	delete(b.Settings, "advertised.listeners")
	b.Start()
	w := dialWire(t, outer)
	w.expect("with nothing advertised", w.brokers(12), "1 at "+outer)

	b.Stop()
	for protocols, cause := range map[string]string{"INNER:PLAINTEXT": "listener.security.protocol.map", "INNER:PLAINTEXT,OUTER:SSL": "SSL"} {
		b.Settings["listener.security.protocol.map"] = protocols
		if said := b.StartRefused(); !strings.Contains(said, "OUTER") || !strings.Contains(said, cause) {
			t.Errorf("with %s the broker does not name OUTER and %s:\n%s", protocols, cause, said)
		}
	}
}

func TestPartitionsSpreadOverLogDirsAndStayThere(t *testing.T) {
	t.Parallel()
	dirs := []string{t.TempDir(), t.TempDir(), t.TempDir()}
	b := harness.StartBroker(t, harness.Settings{"log.dirs": strings.Join(dirs, ",")})
	ledger := b.NewTopic("spread", 6, harness.SegmentPerBatch(), harness.EvictAtOnce())
	ledger.Produce(t, b.Client(), harness.Load{Batches: 4, Records: 2, Size: 100})
	b.AwaitEvicted("spread")
	placement := func() map[string][]int32 {
		found := map[string][]int32{}
		for _, dir := range answerTo[*kmsg.DescribeLogDirsResponse](dialWire(t, b.Addr), &kmsg.DescribeLogDirsRequest{Version: 4}).Dirs {
			found[dir.Dir] = nil
			for _, topic := range dir.Topics {
				for _, p := range topic.Partitions {
					found[dir.Dir] = append(found[dir.Dir], p.Partition)
					if files := b.LocalFiles("spread", p.Partition, "*.log"); len(files) != 1 || filepath.Dir(filepath.Dir(files[0])) != dir.Dir {
						t.Errorf("partition %d is said to be in %s, and has %v", p.Partition, dir.Dir, files)
					}
				}
			}
		}
		return found
	}
	before := placement()
	for _, dir := range dirs {
		if len(before[dir]) != 2 {
			t.Errorf("%s has not its share: %v", dir, before)
		}
	}

	b.Kill()
	added := t.TempDir()
	b.Settings["log.dirs"] = strings.Join([]string{dirs[0], added, dirs[2], dirs[1]}, ",")
	b.Start()
	before[added] = nil
	if after := placement(); !maps.EqualFunc(before, after, slices.Equal) {
		t.Errorf("the partitions moved from %v to %v", before, after)
	}
	b.Verify(ledger)
	b.NewTopic("later", 1).Produce(t, b.Client(), harness.Load{Batches: 1, Records: 1, Size: 100})
	if files := b.LocalFiles("later", 0, "*.log"); !strings.HasPrefix(files[0], added) {
		t.Errorf("a new partition is at %v, and not in the empty log dir", files)
	}
}

func TestKafkaToolBrokerAndFirnGuardTopicsAlike(t *testing.T) {
	wireScripts{
		"auto.create.topics.enable": func(w *wire) {
			for _, version := range w.versions(kmsg.Metadata) {
				req := metadataOf(version, "unasked")
				req.AllowAutoTopicCreation = true
				w.expect(atVersion(version), w.metadata(req), "UNKNOWN_TOPIC_OR_PARTITION")
			}
			w.expect("create it", w.create(topicToCreate("unasked", 1, 1)), "ok")
		},
		"delete.topic.enable": func(w *wire) {
			p := w.newTopic(1)
			w.expect("version 2", w.deleteTopics(deletionOf(2, p)), "INVALID_REQUEST")
			w.expect("version 3", w.deleteTopics(deletionOf(3, p)), "TOPIC_DELETION_DISABLED")
			w.expect("version 6", w.deleteTopics(deletionOf(6, p)), "TOPIC_DELETION_DISABLED")
			w.expect("a write", w.write(p, draftOf(1)), "0")
		},
		"default.replication.factor": func(w *wire) {
			w.expect("more replicas than brokers", w.create(topicToCreate(w.newName(), 1, -1)), "INVALID_REPLICATION_FACTOR")
		},
		"socket.request.max.bytes": func(w *wire) {
			p := w.newTopic(1)
			w.expect("under it", w.write(p, draftOf(1).holding(wireText(199_000))), "0")
			w.expect("over it", w.sendRaw(withLength(withoutLength(produceTo(12, 1, p, draftOf(1).holding(wireText(200_000)).encode()))), false), "closed")
		},
		"fetch.max.bytes": func(w *wire) {
			p := w.newTopic(1)
			w.fill(p, draftOf(4), draftOf(4), draftOf(4))
			w.expect("three batches of 500 bytes", w.fetch(fetchFrom(12, p, 0)), "[0 4] of 0..12")
		},
	}.run(t, harness.Settings{
		"auto.create.topics.enable": "false", "delete.topic.enable": "false", "default.replication.factor": "2",
		"socket.request.max.bytes": "200000", "fetch.max.bytes": "1024",
	})
}

func (w *wire) checkNumPartitions() {
	asked, created := metadataOf(12, w.newName()), w.newName()
	asked.AllowAutoTopicCreation = true
	w.shows("a topic that is asked for", func() string { return w.metadata(asked) }, "3 partitions")
	w.expect("create", w.create(topicToCreate(created, -1, -1)), "ok")
	w.shows("a topic that is created", w.partitionsOf(created), "3 partitions")
}
