package formats

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

// previousRelease is the last commit whose brokers know only the first version of each format.
const previousRelease = "0cd6612b0322e6ee38a3cf712091dd85db6d5b77"

var upgradePace = harness.Pace{Every: 50 * time.Millisecond}

// upgrade is a cluster under load on its way from previousRelease to this build.
type upgrade struct {
	*harness.Cluster
	t       *testing.T
	formats *formatWatch

	// Busy closes segments, and steady none: only the upload interval gets it into the bucket.
	busy, steady *harness.Workload
	// crumbs gets enough small segments for a merge whenever one is wanted.
	crumbs      *harness.Ledger
	payments    *harness.Journal
	endPayments func()
	// prices is compacted in the bucket, and is created once one broker can take that.
	prices *harness.Keyed
	client *kgo.Client
}

func TestARollingUpgradeUnderLoadLosesNothingAndHoldsNewFormatsBack(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	u := startPreviousRelease(t)
	last := u.Brokers[len(u.Brokers)-1]
	for _, b := range u.Others(last) {
		b.Stop()
		u.awaitTraffic()
		u.startUpgraded(b)
		if u.prices.End() == 0 {
			u.createPrices(b)
		}
		u.useNewFeatures(b)
		u.fallBackOn(last)
	}

	// One that is down may yet come back as it was.
	last.Stop()
	u.useNewFeatures(u.Leader(u.prices.Topic, 0))
	if early := u.formats.newOnes(); len(early) > 0 {
		t.Fatalf("these were written before the last broker could read them: %q", early)
	}
	u.startUpgraded(last)
	harness.Eventually(t, "prices is compacted", func() error {
		if left := u.VerifyKeys(u.prices); left > len(u.prices.Latest()) {
			return fmt.Errorf("%d records are left", left)
		}
		return nil
	})
	if len(u.formats.newOnes()) == 0 {
		t.Error("no new format was seen afterwards either, so the watch for them proves nothing")
	}
	u.lead(last)
	u.awaitTraffic()
	u.finish()
}

func startPreviousRelease(t *testing.T) *upgrade {
	previous, bucket := harness.BinaryAt(t, previousRelease), harness.SharedMinIO(t).NewBucket(t, "s3")
	store := storeproxy.Start(t, bucket.Server.Addr)
	u := &upgrade{t: t, formats: watchFormats(store, bucket), prices: &harness.Keyed{Topic: "prices"}, payments: &harness.Journal{Topic: "payments"}}
	u.Cluster = harness.NewCluster(t, harness.ClusterSpec{Bucket: bucket, Settings: harness.EagerCleaner().With(harness.Settings{
		"remote.storage.endpoint": store.URL, "broker.session.timeout.ms": "15000",
		"offsets.topic.num.partitions": "3", "transaction.state.log.num.partitions": "3",
	})})
	for _, b := range u.Brokers {
		b.Binary = previous
	}
	u.Start()
	u.client = u.Client()
	u.busy = u.StartWorkload(u.NewTopic("busy", 1, harness.SegmentsOf(30), harness.EvictAtOnce()), upgradePace)
	u.steady = u.StartWorkload(u.NewTopic("steady", 1), upgradePace)
	u.crumbs = u.NewTopic("crumbs", 1, harness.SegmentPerBatch(), harness.EvictAtOnce())
	u.CreateTopic(u.payments.Topic, 1, harness.SegmentsOf(40), harness.EvictAtOnce())
	u.startPayments()
	u.awaitTraffic()
	u.awaitUploads("busy", u.payments.Topic)
	return u
}

// startPayments commits and aborts in turn, with a group's offset in each transaction.
func (u *upgrade) startPayments() {
	x := u.Transactor(u.payments, "till", harness.Version2, 0)
	var stop atomic.Bool
	finish := harness.InBackground(u.t, "pay", func(ctx context.Context) (err error) {
		pace := time.NewTicker(2 * upgradePace.Every)
		defer pace.Stop()
		for turn := 0; err == nil && !stop.Load(); turn++ {
			<-pace.C
			err = errors.Join(x.Write(ctx, 0, 0), x.StoreOffset(ctx), x.End(ctx, []harness.Outcome{harness.Committed, harness.Aborted}[turn%2]))
		}
		return err
	})
	u.endPayments = func() {
		stop.Store(true)
		finish()
	}
}

func (u *upgrade) topics() []string {
	topics := []string{"busy", "steady", "crumbs", u.payments.Topic}
	if u.prices.End() > 0 {
		topics = append(topics, u.prices.Topic)
	}
	return topics
}

func (u *upgrade) startUpgraded(b *harness.Broker) {
	u.t.Helper()
	b.Binary, b.Settings["remote.upload.interval.ms"] = "", "1000"
	u.Start(b)
	for _, topic := range append(u.topics(), "__consumer_offsets", "__transaction_state") {
		u.AwaitInSync(topic)
	}
}

func (u *upgrade) createPrices(upgraded *harness.Broker) {
	u.t.Helper()
	topic := kmsg.CreateTopicsRequestTopic{Topic: u.prices.Topic, NumPartitions: 1, ReplicationFactor: 3}
	for key, value := range harness.CompactAtOnce().With(harness.EvictAtOnce(), harness.Settings{"remote.storage.enable": "true"}) {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	req := kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{topic}, TimeoutMillis: int32(harness.Patience.Milliseconds())}
	resp, err := req.RequestWith(harness.Context(u.t), upgraded.Direct())
	harness.Check(u.t, err)
	harness.Check(u.t, kerr.ErrorForCode(resp.Topics[0].ErrorCode))
	u.AwaitInSync(u.prices.Topic)
	u.changePrices()
}

// changePrices replaces three keys, and deletes a key that the last call wrote.
func (u *upgrade) changePrices() {
	u.t.Helper()
	end := u.prices.End()
	u.prices.Put(u.t, u.client, fmt.Sprint("offer-", end-5), "", fmt.Sprint("offer-", end), "open", "ice", "1", "firn", "2", "snow", fmt.Sprint(end))
}

func (u *upgrade) awaitTraffic() {
	u.t.Helper()
	paid := u.payments.Count(harness.Committed)
	for _, w := range []*harness.Workload{u.busy, u.steady} {
		w.AwaitWrites()
		w.AwaitReads()
	}
	if u.prices.End() > 0 {
		u.changePrices()
	}
	harness.Eventually(u.t, "a transaction is committed", func() error {
		if u.payments.Count(harness.Committed) == paid {
			return fmt.Errorf("there are still %d", paid)
		}
		return nil
	})
}

// awaitUploads waits until the bucket has what the topics hold now.
func (u *upgrade) awaitUploads(topics ...string) {
	u.t.Helper()
	for _, topic := range topics {
		end := u.Offsets(topic, harness.Latest)[0]
		harness.Eventually(u.t, fmt.Sprintf("%s is uploaded up to %d", topic, end), func() error {
			if last := u.Offsets(topic, harness.LatestTiered)[0]; last+1 < end {
				return fmt.Errorf("its last tiered offset is %d", last)
			}
			return nil
		})
	}
}

func (u *upgrade) lead(b *harness.Broker) {
	u.t.Helper()
	for _, topic := range u.topics() {
		u.MoveLeader(topic, 0, b)
	}
}

// useNewFeatures has an upgraded broker upload by the interval, merge, and come to a compaction.
func (u *upgrade) useNewFeatures(b *harness.Broker) {
	u.t.Helper()
	u.t.Logf("%s: broker %d uses what is new", time.Now().Format(time.TimeOnly), b.ID)
	merges := b.Metric("firn_merges_total")
	u.lead(b)
	u.crumbs.Produce(u.t, u.client, harness.Load{Batches: 20, Records: 3, Size: 100})
	u.awaitTraffic()
	u.awaitUploads(u.topics()...)
	harness.Eventually(u.t, "segments are merged", func() error {
		if b.Metric("firn_merges_total") == merges {
			return errors.New("none is")
		}
		return nil
	})
	awaitMatch(u.t, func() string { return b.CLI("", "tier", "status", u.prices.Topic).Stdout }, "until every registered broker has been upgraded")
}

// fallBackOn has a broker of the previous release serve and build on what the others wrote.
func (u *upgrade) fallBackOn(b *harness.Broker) {
	u.t.Helper()
	u.t.Logf("%s: broker %d takes over as it was", time.Now().Format(time.TimeOnly), b.ID)
	u.lead(b)
	u.awaitTraffic()
	u.awaitUploads("busy", u.payments.Topic, u.prices.Topic)
	// This uploads from the middle of a segment, where the interval left off.
	u.AlterTopic("steady", harness.Settings{"segment.ms": "200"}.With(harness.EvictAtOnce()))
	u.awaitUploads("steady")
	u.AlterTopic("steady", harness.Settings{"segment.ms": ""})
	for _, w := range []*harness.Workload{u.busy, u.steady} {
		end := u.Offsets(w.Ledger.Topic, harness.LatestTiered)
		audit := w.Ledger.CutAt(end).Audit(w.Ledger.Start())
		u.Scan(w.Ledger.Topic, w.Ledger.Start(), func(r *kgo.Record) {
			if r.Offset < end[0] {
				audit.Observe(r)
			}
		})
		harness.Check(u.t, audit.Err())
	}
	u.crumbs.Produce(u.t, u.client, harness.Load{Batches: 2, Records: 3, Size: 100})
	u.MakeCold("crumbs")
	u.Verify(u.crumbs)
	if left := u.VerifyKeys(u.prices); int64(left) != u.prices.End() {
		u.t.Errorf("prices has %d records of %d, before every broker can compact it", left, u.prices.End())
	}
}

func (u *upgrade) finish() {
	u.t.Helper()
	u.endPayments()
	for _, w := range []*harness.Workload{u.busy, u.steady} {
		w.Finish()
		u.MakeCold(w.Ledger.Topic)
		u.Verify(w.Ledger)
	}
	u.Verify(u.crumbs)
	u.MakeCold(u.payments.Topic)
	u.VerifyTransactions(u.payments)
	u.VerifyKeys(u.prices)
	harness.Output(u.t, harness.Firn(u.t, "tier", "verify", "--deep", u.Bucket.Settings().File(u.t)))
	complaint := regexp.MustCompile(`(?i).*(format version|damaged|is lost|restored from a backup).*`)
	for _, b := range u.Brokers {
		for _, run := range b.Runs() {
			if line := complaint.FindString(run.Stderr()); line != "" {
				u.t.Errorf("broker %d says: %s", b.ID, line)
			}
		}
	}
}

// formatWatch reads each object as it is stored, before any broker can have deleted it.
type formatWatch struct {
	mu    sync.Mutex
	found []string
}

// firstFormats has how each kind of object that previousRelease knows begins.
var firstFormats = map[*regexp.Regexp]string{
	regexp.MustCompile(`/(generation/\d+|cluster/[^/]+|(manifest|page)\.[^/]+)$`): `{"version":1,`,
	regexp.MustCompile(`/\d{20}\.\d+-\w+\.meta$`):                                 "FMET\x00\x01",
}

func watchFormats(store *storeproxy.Proxy, bucket *harness.Bucket) *formatWatch {
	w := new(formatWatch)
	store.Inject(storeproxy.Fault{After: func(r storeproxy.Request) {
		// Batches have no version, and the previous release never looks under groups/.
		if strings.HasSuffix(r.Key, ".log") || strings.Contains(r.Key, "/groups/") {
			return
		}
		data, err := bucket.TryGet(r.Key)
		for kind, start := range firstFormats {
			if kind.MatchString(r.Key) && (err != nil || strings.HasPrefix(string(data), start)) {
				return
			}
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.found = append(w.found, r.Key)
	}}, storeproxy.Ops(storeproxy.Put))
	return w
}

// newOnes returns the keys of those in a format, or of a kind, that previousRelease does not know.
func (w *formatWatch) newOnes() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.found)
}
