package security

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

// blockBytes is the most that a block of these tests' batches holds.
const blockBytes = 1<<20 + 128<<10

// An archive is a broker whose calls to the store are counted.
type archive struct {
	*harness.Broker
	proxy *storeproxy.Proxy
}

// downloaded sums the ranges of a topic's records that the store has been asked for.
func (a archive) downloaded(topic string) (bytes int64) {
	for _, get := range a.proxy.Requests(storeproxy.Ops(storeproxy.Get), storeproxy.Key(`/topics/`+topic+`-.*\.log$`)) {
		bytes += get.To - get.From
	}
	return bytes
}

func TestAQuotaOnColdReads(t *testing.T) {
	minio := harness.SharedMinIO(t)
	a := archive{proxy: storeproxy.Start(t, minio.Addr)}
	a.Broker = harness.StartBroker(t, minio.NewBucket(t, "s3").Settings(), harness.Settings{"remote.storage.endpoint": a.proxy.URL})
	// Each has 10 MB, which are only in the bucket.
	cold := func(topic string) *harness.Ledger {
		ledger := a.NewTopic(topic, 2, harness.SegmentsOf(25))
		ledger.Produce(t, a.Client(), harness.Load{Batches: 50, Records: 1, Size: 100_000})
		a.MakeCold(topic)
		return ledger
	}
	replayed, spent := cold("replayed"), cold("spent")
	a.CreateTopic("hot", 1)

	t.Run("bounds what is downloaded, read-ahead included", func(t *testing.T) {
		const rate = 4 << 20
		limitTo(t, &a.Endpoint, coldRate, rate, forClientID("replay"))
		began := time.Now()
		a.Scan(replayed.Topic, replayed.Start(), func(*kgo.Record) {
			// A new client has saved up nothing, and is lent one GET of at most a second's worth.
			if got := a.downloaded(replayed.Topic); float64(got) > rate*(time.Since(began).Seconds()+1) {
				t.Fatalf("%d bytes were downloaded in %v", got, time.Since(began))
			}
		}, kgo.ClientID("replay"))
		if got := a.downloaded(replayed.Topic); got < 10_000_000 {
			t.Errorf("only %d bytes came from the store", got)
		}
	})

	t.Run("holds back no hot partition and no other client", func(t *testing.T) {
		limitTo(t, &a.Endpoint, coldRate, 1, forClientID("spent"))
		c := dialAs(t, a.Addr, "")
		c.clientID = "spent"
		harness.Eventually(t, "the block that is lent has come", func() error {
			if recordBytes(c.fetch(t, fetchOf(12, 0, spent.Topic))) == 0 {
				return errors.New("no records")
			}
			return nil
		})
		for offset := range int64(20) {
			c.produce(t, produceOf(9, 1, "hot", 1000))
			req := fetchOf(12, offset, spent.Topic, "hot")
			req.Topics[0].Partitions[0].FetchOffset = 20 + offset
			req.MinBytes, req.MaxWaitMillis = 1, 3_600_000
			got := c.fetch(t, req)
			if len(got.Topics[0].Partitions[0].RecordBatches) > 0 || recordBytes(got) == 0 || got.ThrottleMillis != 0 {
				t.Fatalf("want hot records alone, and no throttle time: %+v", got)
			}
		}
		if got := a.downloaded(spent.Topic); got > blockBytes {
			t.Errorf("%d bytes were downloaded for a client that may have one block", got)
		}
		a.Verify(spent, kgo.ClientID("another"))
		a.Verify(spent, kgo.ClientID("spent")) // from the cache
	})
}
