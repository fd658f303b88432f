package main

import (
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

// A contestant is a server that takes turns under the same load as the others.
type contestant struct {
	name string
	addr string      // of the leader of its topics
	tls  *tls.Config // for addr, unless nil
	pids []int       // of the processes whose CPU time counts

	// endpoint is nil for a server that real clients cannot use.
	endpoint *harness.Endpoint
	dataDirs []string // one for each broker, in order of id from 1
	topics   int      // made so far
}

// dial returns a connection for load, which ends with the scope.
func (c *contestant) dial(t *scope) *wire {
	w := dial(t, c.addr)
	if c.tls != nil {
		return secure(t, w.Conn, c.tls)
	}
	return w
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

// kafkaSettings are what every Kafka of a run has.
var kafkaSettings = harness.Settings{
	// The kernel sizes the sockets, and failure is detected, as in Firn.
	"socket.send.buffer.bytes":            "-1",
	"socket.receive.buffer.bytes":         "-1",
	"replica.socket.receive.buffer.bytes": "-1",
	"broker.session.timeout.ms":           "3000",
	"broker.heartbeat.interval.ms":        "500",
	// A deleted topic's files go before the next turn, not a minute later.
	"log.initial.task.delay.ms":   "0",
	"log.segment.delete.delay.ms": "100",
}

// kafkaJVM returns the java program and its flags, which the report names once.
func (b *bench) kafkaJVM(t *scope) []string {
	if b.jvm == nil {
		java := findJava(b.java, os.Getenv("JAVA_HOME"), systemJDKs)
		b.report.say(fmt.Sprintf("Apache Kafka %s runs on %s, with `%s`.", harness.KafkaVersion, describeJava(t, java), strings.Join(jvmFlags, " ")))
		b.jvm = slices.Concat([]string{java, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"}, jvmFlags)
	}
	return b.jvm
}

func (b *bench) startKafka(t *scope) *contestant {
	k := harness.StartKafka(t, kafkaSettings, b.kafkaJVM(t)...)
	return &contestant{name: "Kafka", addr: k.Addr, pids: []int{k.PID()}, endpoint: &k.Endpoint, dataDirs: []string{k.LogDir}}
}

// A store is a bucket on a MinIO of its own, behind an S3-like link.
type store struct {
	bucket *harness.Bucket
	proxy  *storeproxy.Proxy
}

func (b *bench) startStore(t *scope) store {
	minio := harness.StartMinIO(t)
	s := store{bucket: minio.NewBucket(t, b.driver), proxy: storeproxy.Start(t, minio.Addr)}
	s.proxy.SetLink(storeproxy.S3Like())
	return s
}

// attach has a broker that is yet to start use the store.
func (s store) attach(broker *harness.Broker) {
	broker.Settings = broker.Settings.With(s.bucket.Settings(), harness.Settings{"remote.storage.endpoint": s.proxy.URL})
	delete(broker.Settings, "log.retention.check.interval.ms") // the harness's haste costs CPU time
}

// tiered is a Firn broker with a store of its own.
type tiered struct {
	*harness.Broker
	store
}

func (b *bench) newFirn(t *scope, settings ...harness.Settings) tiered {
	f := tiered{store: b.startStore(t), Broker: harness.NewBroker(t, settings...)}
	f.attach(f.Broker)
	return f
}

func (b *bench) startFirn(t *scope, settings ...harness.Settings) tiered {
	f := b.newFirn(t, settings...)
	f.Start()
	return f
}

func (f tiered) contestant() *contestant {
	return &contestant{name: "Firn", addr: f.Addr, pids: []int{f.Process().PID()}, endpoint: &f.Endpoint, dataDirs: f.LogDirs()}
}

// newTopic makes an empty topic of one partition, on every broker and led by the
// first. It leaves the disks when the scope ends.
func (c *contestant) newTopic(t *scope) string {
	topic := c.nextTopic()
	if c.endpoint == nil {
		path := filepath.Join(c.dataDirs[0], topic)
		t.must("create a topic", os.WriteFile(path, nil, 0o644))
		t.Cleanup(func() { t.must("delete a topic", os.Remove(path)) })
		return topic
	}
	t.must("create a topic on "+c.name, c.createTopic(t, topic))
	c.endpoint.Offsets(topic, harness.Latest) // answered once the partition has a leader
	t.Cleanup(func() {
		if !t.Failed() { // or else the server may be gone, and its directory is about to be
			c.deleteTopic(t, topic)
		}
	})
	return topic
}

const topicPrefix = "bench"

func (c *contestant) nextTopic() string {
	c.topics++
	return fmt.Sprintf("%s%04d", topicPrefix, c.topics)
}

// createTopic names the replicas, so that the same JVM leads in every turn.
func (c *contestant) createTopic(t *scope, topic string) error {
	var replicas []int32
	for i := range c.dataDirs {
		replicas = append(replicas, int32(i+1))
	}
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Topics = []kmsg.CreateTopicsRequestTopic{{
		Topic: topic, NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: replicas}},
	}}
	client := c.endpoint.Client()
	defer client.Close()
	resp, err := req.RequestWith(harness.Context(t), client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.Topics[0].ErrorCode)
}

// deleteTopic waits for the files to go, so that they are not written back and
// their removal falls into nobody's turn.
func (c *contestant) deleteTopic(t *scope, topic string) {
	c.endpoint.DeleteTopic(topic)
	for _, dir := range c.dataDirs {
		awaitRemoved(t, dir, topic)
	}
}

func awaitRemoved(t *scope, dataDir, topic string) {
	harness.Eventually(t, topic+" has left "+dataDir, func() error {
		entries, err := os.ReadDir(dataDir)
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), topic+"-") {
				return fmt.Errorf("%s is still there", entry.Name())
			}
		}
		return err
	})
}
