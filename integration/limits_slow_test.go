package integration

import (
	"crypto/rand"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// noise does not compress.
func noise(n int) []byte {
	b := make([]byte, n)
	rand.Read(b)
	return b
}

func framesOf(req kmsg.Request, n int) []byte {
	return slices.Repeat(withLength(withoutLength(req)), n)
}

// hangUp closes a crowd's connections, and waits until nothing is held for them.
func (r limitRig) hangUp(crowd []net.Conn) {
	r.t.Helper()
	for _, conn := range crowd {
		conn.Close()
	}
	r.awaitMetric("firn_response_memory_bytes", 0)
	r.awaitMetric("firn_request_memory_bytes", 0)
}

// filled returns a topic's only partition, which holds a little more than that many MiB.
func (r limitRig) filled(topic string, mib int, settings ...harness.Settings) (*harness.Ledger, wirePartition) {
	r.t.Helper()
	ledger := r.NewTopic(topic, 1, settings...)
	ledger.Produce(r.t, r.Client(), mebibytes(mib))
	return ledger, wirePartition{topic: topic}
}

func TestEachKindOfSilenceHasItsOwnTimeout(t *testing.T) {
	const short = 300 * time.Millisecond
	half := framesOf(produceTo(7, 1, absentPartition, make([]byte, 1<<20)), 1)[:100<<10]
	for setting, sent := range map[string][]byte{
		"connections.max.idle.ms":          nil,
		"socket.request.read.timeout.ms":   half,
		"socket.response.write.timeout.ms": framesOf(new(kmsg.ApiVersionsRequest), 2000),
	} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			b := harness.StartBroker(t, harness.Settings{setting: fmt.Sprint(short.Milliseconds()), "socket.send.buffer.bytes": "4096"})
			r, began := limitRig{b, &wire{t: t}, t}, time.Now()
			r.crowd(1, sent)
			r.awaitMetric("firn_connections_dropped_total", 1)
			if took := time.Since(began); took < short {
				t.Errorf("the connection was closed after %v", took)
			}
			r.awaitMetric("firn_connections", 0)
			if sent != nil {
				r.expectRefusals(setting, 1)
			}
		})
	}
}

func TestHalfSentFramesHurtNobody(t *testing.T) {
	const budget = 4 << 20
	r := startLimitRig(t, harness.Settings{
		"socket.request.max.bytes": fmt.Sprint(budget), "queued.max.request.bytes": fmt.Sprint(budget), "queued.max.response.bytes": fmt.Sprint(budget),
	})
	v, n := r.beginVigil(), harness.Size(60, 2000)
	small, large := framesOf(produceTo(7, 1, absentPartition, make([]byte, 60<<10)), 1), framesOf(produceTo(7, 1, absentPartition, make([]byte, 400<<10)), 1)
	crowd := slices.Concat(r.crowd(n, large[:100]), r.crowd(4, large[:len(large)/4]))
	v.expectService()
	r.awaitRefusals("queued.max.request.bytes", 1)
	crowd = append(crowd, r.crowd(n, small[:len(small)-1])...)
	r.awaitRefusals("queued.max.response.bytes", n/4)
	v.expectService()
	if held := r.Metric("firn_request_memory_bytes"); held > budget {
		t.Errorf("requests hold %.0f bytes", held)
	}
	r.hangUp(crowd)
	v.finish(48<<20 + n*128<<10) // Each keeps its read buffer until it counts as stuck.
}

func TestClientsThatNeverReadHurtNobody(t *testing.T) {
	most := harness.Size(2<<20, 16<<20)
	r := startLimitRig(t, harness.Settings{"queued.max.response.bytes": fmt.Sprint(most), "socket.send.buffer.bytes": "65536"})
	_, hot := r.filled("hot", 1)
	wide := produceTo(7, -1, absentPartition, nil)
	for i := range int32(harness.Size(2000, 20_000)) {
		wide.Topics[0].Partitions = append(wide.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: 1 + i})
	}
	settings := &kmsg.DescribeConfigsRequest{Version: 4, IncludeDocumentation: true, IncludeSynonyms: true}
	for range harness.Size(20, 100) {
		settings.Resources = append(settings.Resources, kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: r.w.newTopic(1).topic})
	}
	parked := waitingLong(fetchFrom(12, hot, mebibytesEnd(1)))
	parked.Topics[0].Partitions = slices.Repeat(parked.Topics[0].Partitions, harness.Size(2000, 10_000))

	v, n := r.beginVigil(), harness.Size(8, 300)
	fetching := r.crowd(n, framesOf(fetchFrom(12, hot, 0), 50))
	v.expectService()
	// Records that are on disk cost no memory, so these have not been in anyone's way.
	r.w.expect("connections dropped", fmt.Sprint(r.Metric("firn_connections_dropped_total")), "0")
	r.hangUp(fetching)

	for what, sent := range map[string][]byte{"wide produce": framesOf(wide, harness.Size(4, 20)), "settings": framesOf(settings, 500), "parked fetch": framesOf(parked, 1)} {
		before := r.refusals("queued.max.response.bytes")
		crowd := r.crowd(harness.Size(40, 300), sent)
		if what != "parked fetch" {
			r.awaitRefusals("queued.max.response.bytes", before+1)
		} else {
			harness.Eventually(t, "a fetch is answered early", func() error { return anyAnswer(crowd) })
			r.expectRefusals("queued.max.response.bytes", before)
		}
		v.expectService()
		harness.Eventually(t, what+" stays within the limit", func() error {
			// One connection may pass it.
			if held := r.Metric("firn_response_memory_bytes"); int(held) > most*3/2 {
				return fmt.Errorf("it holds %.0f bytes", held)
			}
			return nil
		})
		v.expectService()
		r.hangUp(crowd)
	}
	v.finish(harness.Size(96<<20, 512<<20))
}

// A poll that holds nearly all of the memory is answered early once another request wants some.
func TestLongListsCountAsResponseMemory(t *testing.T) {
	r := startLimitRig(t, harness.Settings{"queued.max.response.bytes": fmt.Sprint(1 << 20), "transaction.state.log.num.partitions": "1"})
	w, p, group, writer := r.w, r.w.newTopic(1), r.w.unusedGroup(), r.w.unusedTransactionalID(olderFlow)
	for i := range 10 {
		name := fmt.Sprint(group, i, strings.Repeat("x", 20_000))
		w.expect("a commit", w.sendCommit(commitOf(8, name, p, 0, "")), "ok")
		w.expect("a transactional id", writer.with(name, -1, -1).init(4), "epoch 0")
		w.fill(p, draftOf(1).from(w.newProducer(4), 0, 0), draftOf(1).from(w.newProducer(4), 0, 0))
	}
	parked := waitingLong(fetchFrom(12, w.newTopic(1), 0))
	parked.Topics[0].Partitions = slices.Repeat(parked.Topics[0].Partitions, 1500)
	for _, req := range []kmsg.Request{
		new(kmsg.ListGroupsRequest),
		&kmsg.ListTransactionsRequest{DurationFilterMillis: -1},
		&kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: p.topic, Partitions: make([]int32, 100)}}},
	} {
		poll := r.crowd(1, framesOf(parked, 1))
		harness.Eventually(t, kmsg.NameForKey(req.Key())+" ends the poll", func() error {
			answerTo[kmsg.Response](w, req)
			return anyAnswer(poll)
		})
		r.hangUp(poll)
	}
}

// anyAnswer returns nil if one of a crowd has been sent something.
func anyAnswer(crowd []net.Conn) (err error) {
	for _, conn := range crowd {
		_ = conn.SetReadDeadline(time.Now().Add(time.Millisecond)) // fails only once closed, as the read then does
		if _, err = conn.Read(make([]byte, 1)); err == nil {
			break
		}
	}
	return err
}

func mebibytesEnd(n int) int64 { return int64(mebibytes(n).Batches * mebibytes(n).Records) }

func TestClientsThatNeverReadCannotPinTheColdCache(t *testing.T) {
	const mib = 8
	r := startLimitRig(t, harness.Settings{"remote.storage.cache.bytes": fmt.Sprint(3 << 20), "socket.send.buffer.bytes": "65536"})
	ledger, cold := r.filled("cold", mib, segmentsOfMiB(1), harness.EvictAtOnce())
	r.MakeCold(cold.topic)
	v := r.beginVigil()

	r.crowd(1, framesOf(waitingLong(fetchFrom(12, cold, 0)), 10))
	r.Verify(ledger)
	for i := range int64(mib) {
		r.crowd(harness.Size(1, 20), framesOf(waitingLong(fetchFrom(12, cold, mebibytesEnd(1)*i)), 10))
	}
	// The write timeout is a minute, which is longer than this waits.
	r.awaitRefusals("remote.storage.cache.bytes", 1)
	r.Verify(ledger)
	r.w.expect("the write timeout has closed", fmt.Sprint(r.refusals("socket.response.write.timeout.ms")), "0")
	v.finish(64 << 20)
}
