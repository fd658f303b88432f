package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

// A contestant is a server that takes turns under the same load as the others.
type contestant struct {
	name string
	addr string // of the leader of its topics
	pid  int    // of the process whose CPU time counts; 0 for none

	// endpoint is nil for a server that real clients cannot use.
	endpoint *harness.Endpoint
	dataDir  string
	topics   int // made so far
}

// field is the contestants, which stay up for the whole run.
type field struct {
	firn, kafka, minimal *contestant
	primed               bool
}

func (f *field) brokers() []*contestant { return []*contestant{f.firn, f.kafka} }
func (f *field) all() []*contestant     { return append(f.brokers(), f.minimal) }

func (b *bench) contestants() *field {
	if b.field == nil {
		kafka := b.startKafka(b.root)
		b.field = &field{firn: b.startFirn(b.root).contestant(), kafka: kafka, minimal: startMinimal(b.root)}
	}
	return b.field
}

// primedContestants first gives Kafka enough requests for the JVM to compile its
// hot paths. The dropped rounds are too short to be sure of that.
func (b *bench) primedContestants(t *scope) *field {
	f := b.contestants()
	if f.primed {
		return f
	}
	f.primed = true
	t.within(func(t *scope) {
		l, w := newLoad(f.kafka.newTopic(t), 1), dial(t, f.kafka.addr)
		batches, err := l.produce(w, b.turnBytes, b.priming)
		if err == nil {
			_, err = l.reread(w, batches, b.priming)
		}
		t.must("prime Kafka", err)
	})
	return f
}

func (b *bench) startKafka(t *scope) *contestant {
	java := findJava(b.java, os.Getenv("JAVA_HOME"), systemJDKs)
	b.report.say(fmt.Sprintf("Apache Kafka %s runs on %s, with `%s`.", harness.KafkaVersion, describeJava(t, java), strings.Join(jvmFlags, " ")))
	k := harness.StartKafka(t, harness.Settings{
		// The kernel sizes the sockets, and failure is detected, as in Firn.
		"socket.send.buffer.bytes":            "-1",
		"socket.receive.buffer.bytes":         "-1",
		"replica.socket.receive.buffer.bytes": "-1",
		"broker.session.timeout.ms":           "3000",
		"broker.heartbeat.interval.ms":        "500",
		// A deleted topic's files go before the next turn, not a minute later.
		"log.initial.task.delay.ms":   "0",
		"log.segment.delete.delay.ms": "100",
	}, slices.Concat([]string{java, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"}, jvmFlags)...)
	return &contestant{name: "Kafka", addr: k.Addr, pid: k.PID(), endpoint: &k.Endpoint, dataDir: k.LogDir}
}

// tiered is a Firn broker with a MinIO of its own, behind an S3-like link.
type tiered struct {
	*harness.Broker
	bucket *harness.Bucket
	proxy  *storeproxy.Proxy
}

func (b *bench) startFirn(t *scope, settings ...harness.Settings) tiered {
	minio := harness.StartMinIO(t)
	f := tiered{bucket: minio.NewBucket(t, b.driver), proxy: storeproxy.Start(t, minio.Addr)}
	f.proxy.SetLink(storeproxy.S3Like())
	f.Broker = harness.NewBroker(t, f.bucket.Settings(), harness.Settings{"remote.storage.endpoint": f.proxy.URL})
	delete(f.Settings, "log.retention.check.interval.ms") // the harness's haste costs CPU time
	f.Settings = f.Settings.With(settings...)
	f.Start()
	return f
}

func (f tiered) contestant() *contestant {
	return &contestant{name: "Firn", addr: f.Addr, pid: f.Process().PID(), endpoint: &f.Endpoint, dataDir: f.LogDirs()[0]}
}

// newTopic makes an empty topic of one partition, which leaves the disk when the
// scope ends.
func (c *contestant) newTopic(t *scope) string {
	c.topics++
	topic := fmt.Sprintf("bench%04d", c.topics)
	if c.endpoint == nil {
		path := filepath.Join(c.dataDir, topic)
		t.must("create a topic", os.WriteFile(path, nil, 0o644))
		t.Cleanup(func() { t.must("delete a topic", os.Remove(path)) })
		return topic
	}
	c.endpoint.CreateTopic(topic, 1)
	c.endpoint.Offsets(topic, harness.Latest) // answered once the partition has a leader
	t.Cleanup(func() {
		if !t.Failed() { // or else the server may be gone, and its directory is about to be
			c.deleteTopic(t, topic)
		}
	})
	return topic
}

// deleteTopic waits for the files to go, so that they are not written back and
// their removal falls into nobody's turn.
func (c *contestant) deleteTopic(t *scope, topic string) {
	c.endpoint.DeleteTopic(topic)
	harness.Eventually(t, c.name+" has removed "+topic, func() error {
		entries, err := os.ReadDir(c.dataDir)
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), topic+"-") {
				return fmt.Errorf("%s is still there", entry.Name())
			}
		}
		return err
	})
}
