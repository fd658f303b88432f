package security

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/protocol/record"
)

const (
	producerRate = "producer_byte_rate"
	consumerRate = "consumer_byte_rate"
	coldRate     = "remote_fetch_byte_rate"

	// burstSeconds is how much of its quota a new client may use at once, by default.
	burstSeconds = 10
)

// limitTo removes the quota if rate is 0. The broker that answers has the change by then.
func limitTo(t *testing.T, e *harness.Endpoint, key string, rate float64, entity ...kadm.ClientQuotaEntityComponent) {
	t.Helper()
	altered, err := e.Admin().AlterClientQuotas(harness.Context(t), []kadm.AlterClientQuotaEntry{
		{Entity: entity, Ops: []kadm.AlterClientQuotaOp{{Key: key, Value: rate, Remove: rate == 0}}},
	})
	harness.Check(t, err)
	harness.Check(t, altered[0].Err)
}

func forUser(name string) kadm.ClientQuotaEntityComponent {
	return kadm.ClientQuotaEntityComponent{Type: "user", Name: &name}
}

func forClientID(name string) kadm.ClientQuotaEntityComponent {
	return kadm.ClientQuotaEntityComponent{Type: "client-id", Name: &name}
}

var forEachClientID = kadm.ClientQuotaEntityComponent{Type: "client-id"}

func produceOf(version, acks int16, topic string, size int) *kmsg.ProduceRequest {
	batch := record.Build(record.None, nil, record.Record{Timestamp: time.Now().UnixMilli(), Value: make([]byte, size)})
	return &kmsg.ProduceRequest{Version: version, Acks: acks, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}},
	}}
}

// fetchOf asks for the first partition of each topic, and does not wait.
func fetchOf(version int16, offset int64, topics ...string) *kmsg.FetchRequest {
	req, p := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	req.Version, p.FetchOffset, p.PartitionMaxBytes = version, offset, 1<<20
	for _, topic := range topics {
		req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{p}})
	}
	return req
}

func recordBytes(resp *kmsg.FetchResponse) (n int) {
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			n += len(p.RecordBatches)
		}
	}
	return n
}

func (c caller) framed(req kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID(c.clientID)).AppendRequest(nil, req, 1)
}

// sendAhead reads no answer.
func (c caller) sendAhead(t *testing.T, req kmsg.Request) {
	t.Helper()
	_, err := c.conn.Write(c.framed(req))
	harness.Check(t, err)
}

func (c caller) produce(t *testing.T, req *kmsg.ProduceRequest) (throttle time.Duration) {
	t.Helper()
	millis := c.must(t, req).(*kmsg.ProduceResponse).ThrottleMillis
	return time.Duration(millis) * time.Millisecond
}

func (c caller) fetch(t *testing.T, req *kmsg.FetchRequest) *kmsg.FetchResponse {
	t.Helper()
	return c.must(t, req).(*kmsg.FetchResponse)
}

// A metered is a broker that the cases share. Each has its own topic, and users or client ids.
type metered struct {
	*harness.Broker
	door string
}

func (m metered) dial(t *testing.T, user, id string) caller {
	c := dialAs(t, m.door, user)
	c.clientID = id
	return c
}

func TestQuotas(t *testing.T) {
	b := harness.NewBroker(t, harness.Settings{
		"sasl.enabled.mechanisms": "PLAIN",
		"listener.name.sasl_plaintext.plain.sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required
			user_billing="billing" user_audit="audit" user_reader="reader";`,
	})
	m := metered{b, b.Listen("SASL_PLAINTEXT").Addr}
	b.Start()
	for topic, test := range map[string]func(*testing.T, string){
		"throttle-times": m.everyVersionOfProduceHasItsThrottleTime,
		"sharing":        m.aUsersClientsShareItsQuotaUntilTheyHaveTheirOwn,
		"pipeline":       m.theRequestBehindAThrottledOneWaits,
		"no-acks":        m.aProducerThatHearsNothingIsPausedAndLosesNothing,
		"empty-answer":   m.aThrottledFetchIsEmptyAndKeepsItsSession,
		"real-client":    m.aRealClientGetsEverythingWithinItsQuotas,
	} {
		b.CreateTopic(topic, 1)
		b.Offsets(topic, harness.Latest)
		t.Run(topic, func(t *testing.T) { test(t, topic) })
	}
	// The stop that follows must not wait for the long pauses that some cases leave behind.
}

func (m metered) everyVersionOfProduceHasItsThrottleTime(t *testing.T, topic string) {
	const rate = 100
	limitTo(t, &m.Endpoint, producerRate, rate, forUser("audit"), forEachClientID)
	for version := int16(3); version <= 12; version++ {
		c, req := m.dial(t, "audit", fmt.Sprint("v", version)), produceOf(version, -1, topic, 100_000)
		frame := len(c.framed(req)) - 4
		want := time.Duration(frame-burstSeconds*rate) * time.Second / rate
		if got := c.produce(t, req); (got - want).Abs() > time.Millisecond {
			t.Errorf("version %d: a throttle time of %v for %d bytes, want %v", version, got, frame, want)
		}
	}
	if end := m.Offsets(topic, harness.Latest)[0]; end != 10 {
		t.Errorf("%d of the 10 throttled batches were appended", end)
	}
}

func (m metered) aUsersClientsShareItsQuotaUntilTheyHaveTheirOwn(t *testing.T, topic string) {
	expect := func(user, id string, size int, throttled bool) {
		t.Helper()
		if got := m.dial(t, user, id).produce(t, produceOf(9, 1, topic, size)); got > 0 != throttled {
			t.Fatalf("%s as %s: a throttle time of %v", user, id, got)
		}
	}
	expect("billing", "nightly", 500_000, false)
	limitTo(t, &m.Endpoint, producerRate, 1000, forUser("billing"))
	expect("billing", "nightly", 1000, false)
	expect("billing", "nightly", 500_000, true)
	expect("billing", "hourly", 1, true)
	expect("reader", "nightly", 500_000, false)

	limitTo(t, &m.Endpoint, producerRate, 1000, forUser("billing"), forClientID("hourly"))
	expect("billing", "hourly", 1, false)
	expect("billing", "nightly", 1, true)
	limitTo(t, &m.Endpoint, producerRate, 0, forUser("billing"))
	expect("billing", "nightly", 500_000, false)
}

// overdrawn sets a quota that one request of the returned size exceeds by the returned time.
func (m metered) overdrawn(t *testing.T, id string) (size int, pause time.Duration) {
	const rate = 10_000
	limitTo(t, &m.Endpoint, producerRate, rate, forClientID(id))
	return rate*burstSeconds + rate/4, time.Second / 4
}

func (m metered) theRequestBehindAThrottledOneWaits(t *testing.T, topic string) {
	size, pause := m.overdrawn(t, topic)
	c, began := m.dial(t, "reader", topic), time.Now()
	// With one request sent ahead, each call gets the answer to the one before. Clients of
	// this version do not pause by themselves.
	c.sendAhead(t, produceOf(5, -1, topic, size))
	if throttle := c.produce(t, produceOf(5, -1, topic, 1)); throttle < pause {
		t.Errorf("the first has a throttle time of %v", throttle)
	}
	if c.produce(t, produceOf(5, -1, topic, 1)); time.Since(began) < pause {
		t.Errorf("the second was answered within %v", time.Since(began))
	}
}

func (m metered) aProducerThatHearsNothingIsPausedAndLosesNothing(t *testing.T, topic string) {
	size, pause := m.overdrawn(t, topic)
	c, began := m.dial(t, "reader", topic), time.Now()
	c.sendAhead(t, produceOf(9, 0, topic, size))
	c.sendAhead(t, produceOf(9, 0, topic, 1))
	harness.Check(t, c.conn.Close())
	harness.Eventually(t, "both batches are appended", func() error {
		if end := m.Offsets(topic, harness.Latest)[0]; end < 2 {
			return fmt.Errorf("the log ends at %d", end)
		}
		return nil
	})
	if took := time.Since(began); took < pause {
		t.Errorf("the second was appended within %v", took)
	}
}

func (m metered) aThrottledFetchIsEmptyAndKeepsItsSession(t *testing.T, topic string) {
	const rate, size = 100, 100_000
	for range 2 {
		m.dial(t, "reader", "").produce(t, produceOf(9, 1, topic, size))
	}
	limitTo(t, &m.Endpoint, consumerRate, rate, forClientID(topic))
	c, req := m.dial(t, "reader", topic), fetchOf(12, 0, topic)
	req.SessionEpoch = 0
	first := c.fetch(t, req)
	if got := recordBytes(first); got < size || got >= 2*size || first.ThrottleMillis != 0 {
		t.Fatalf("want the first batch, though it is over the quota, and no more: %d bytes, a throttle time of %d ms", got, first.ThrottleMillis)
	}

	req = fetchOf(12, 1, topic)
	req.SessionID, req.SessionEpoch = first.SessionID, 1
	if got := c.fetch(t, req); len(got.Topics) > 0 || got.ThrottleMillis == 0 || got.SessionID != first.SessionID {
		t.Errorf("in the session: %+v", got)
	}
	for version := int16(4); version <= 12; version++ {
		if got := m.dial(t, "billing", topic).fetch(t, fetchOf(version, 1, topic)); len(got.Topics) > 0 || got.ThrottleMillis == 0 {
			t.Errorf("version %d, from another user with that client id: %+v", version, got)
		}
	}

	limitTo(t, &m.Endpoint, consumerRate, 0, forClientID(topic))
	req = fetchOf(12, 0)
	req.SessionID, req.SessionEpoch = first.SessionID, 2
	if got := m.dial(t, "reader", topic).fetch(t, req); recordBytes(got) != recordBytes(first) || got.ThrottleMillis != 0 {
		t.Errorf("without the quota, the session brings %d bytes and a throttle time of %d ms", recordBytes(got), got.ThrottleMillis)
	}
}

func (m metered) aRealClientGetsEverythingWithinItsQuotas(t *testing.T, topic string) {
	const rate, batches, size = 200_000, 44, 50_000
	ledger := harness.NewLedger(topic, 1)
	for _, key := range []string{producerRate, consumerRate} {
		limitTo(t, &m.Endpoint, key, rate, forClientID(topic))
		opts, began := []kgo.Opt{kgo.ClientID(topic), kgo.FetchMaxPartitionBytes(size)}, time.Now()
		if key == producerRate {
			ledger.Produce(t, m.Client(opts...), harness.Load{Batches: batches, Records: 1, Size: size})
		} else {
			m.Verify(ledger, opts...)
		}
		// The last batch is lent.
		if earned := rate * (burstSeconds + time.Since(began).Seconds()); (batches-1)*size > earned {
			t.Errorf("%s: %d bytes went through when %.0f were earned", key, batches*size, earned)
		}
	}
}

func TestFollowersHaveNoQuota(t *testing.T) {
	harness.OnlyFull(t)
	c := harness.StartCluster(t, harness.ClusterSpec{})
	limitTo(t, &c.Endpoint, consumerRate, 1, forEachClientID)
	// A broker that knows the topic knows the quota, which is older.
	c.NewTopic("orders", 1)
	c.AwaitInSync("orders")
	c.Offsets("orders", harness.Latest) // answered once the leader serves
	client := dialAs(t, c.Leader("orders", 0).Addr, "")
	for range 3 {
		client.produce(t, produceOf(9, -1, "orders", 100_000)) // answered once the followers have it
	}

	// The older way to give a replica's id is served as a consumer, and so is limited as one.
	req := fetchOf(12, 0, "orders")
	req.ReplicaID = 2
	client.fetch(t, req)
	if client.fetch(t, req).ThrottleMillis == 0 {
		t.Error("a consumer that gave a replica's id was not throttled")
	}
}
