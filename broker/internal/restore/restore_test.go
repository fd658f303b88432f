package restore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/firn/firn/broker/internal/backup"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/meta/metatest"
	"github.com/firn/firn/tier"
	"github.com/firn/firn/tier/store"
)

const lostCluster = "AAAAAAAAAAAAAAAAAAAAAw"

var (
	errCutOff = errors.New("cut off")
	denial    = meta.ACLText{Resource: "topic", Pattern: "literal", Name: "orders", Principal: "User:eve", Host: "*", Operation: "read", Permission: "deny"}
)

// A site is the bucket of a lost cluster, in which no partition has a manifest yet.
type site struct {
	t      *testing.T
	bucket *store.Bucket
}

func newSite(t *testing.T, edits ...func(*backup.Description)) site {
	bucket, err := store.Open(store.Config{URL: "file://" + t.TempDir(), Logger: slog.New(slog.DiscardHandler)})
	s := site{t, bucket}
	s.must(err)
	t.Cleanup(bucket.Close)
	d := backup.Description{
		Version: backup.FormatVersion, ClusterID: lostCluster, Revision: 900,
		Topics: []backup.Topic{
			{ID: meta.TopicID{1}, Name: "__consumer_offsets", Partitions: 1, Replicas: [][]int32{{3, 1}}},
			{ID: meta.TopicID{2}, Name: transactionsTopic, Partitions: 1, Replicas: [][]int32{{4}}},
			{ID: meta.TopicID{3}, Name: "orders", Partitions: 2, Replicas: [][]int32{{1, 2}, {2, 3}}, Config: map[string]string{"retention.ms": "-1"}},
		},
		Tombstones: []backup.Tombstone{{ID: meta.TopicID{4}, Name: "gone", Revision: 800}},
		ACLs:       []meta.ACLText{denial},
		Quotas:     []backup.Quota{{ClientID: meta.QuotaName{Default: true}, Limits: meta.Quota{"producer_byte_rate": 5}}},
	}
	for _, edit := range edits {
		edit(&d)
	}
	body, err := d.Encode()
	s.must(err)
	s.put(fmt.Sprint("generation/", d.Generation), `{"version":1}`)
	s.put(fmt.Sprintf("cluster/%d.%d-0.json", d.Generation, d.Revision), string(body))
	return s
}

func (s site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s site) put(key, body string) {
	s.must(s.bucket.Put(s.t.Context(), lostCluster+"/"+key, io.NewSectionReader(strings.NewReader(body), 0, int64(len(body))), store.Vital))
}

func (s site) keys() (keys []string) {
	for object, err := range s.bucket.List(s.t.Context(), "") {
		s.must(err)
		keys = append(keys, object.Key)
	}
	slices.Sort(keys)
	return keys
}

// An attempt is one run's way to the bucket and an etcd. Each of its writes goes through around.
type attempt struct {
	*store.Bucket
	etcd *metatest.Store

	mu     sync.Mutex
	writes int
	around func(n int, write func() error) error
}

func (s site) run(etcd *metatest.Store, o Options, around func(n int, write func() error) error) (*Report, error) {
	a := &attempt{Bucket: s.bucket, etcd: etcd, around: around}
	var err error
	o.Into = a
	o.From, err = backup.Open(s.t.Context(), a, "")
	s.must(err)
	return Run(s.t.Context(), o)
}

func (a *attempt) write(do func() error) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.writes++; a.around == nil {
		return do()
	}
	return a.around(a.writes, do)
}

func (a *attempt) Put(ctx context.Context, key string, body *io.SectionReader, class store.Class) error {
	return a.write(func() error { return a.Bucket.Put(ctx, key, body, class) })
}

func (a *attempt) Commit(_ context.Context, c meta.Change) (revision int64, err error) {
	err = a.write(func() error {
		if !a.etcd.Commit(c) {
			return errors.New("something else has written")
		}
		return nil
	})
	return a.etcd.Image.Revision, err
}

func (a *attempt) Claim(context.Context) (meta.Claim, bool, error) {
	keys := a.etcd.Keys()
	occupied := len(keys) > 0
	claim, err := meta.ReadClaim(slices.DeleteFunc(keys, func(e meta.Event) bool { return !slices.Contains(meta.ClaimKeys(), e.Key) }))
	return claim, occupied, err
}

// expectWhole checks that etcd holds the lost cluster and, unless a later generation has
// come, that the bucket shows just the same.
func (s site) expectWhole(etcd *metatest.Store) {
	s.t.Helper()
	im := etcd.Image
	if etcd.Restoring || len(im.Topics()) != 2 || im.Restore.OffsetsTopic != (meta.TopicID{1}) || !im.Deleted(meta.TopicID{4}) {
		s.t.Fatalf("etcd holds %+v", im)
	}
	if im.Described().Revision != 900 {
		s.t.Fatalf("the restore says that it came from %+v", im.Described())
	}
	orders := im.Topic("orders")
	got := fmt.Sprint(orders.Config, orders.Partitions[1].Former, im.Restore.Brokers, im.Quotas().Of(meta.Entity{ClientID: meta.QuotaName{Default: true}}))
	if acls := slices.Collect(im.ACLs().All()); got != "map[retention.ms:-1] [2 3] [1 2 3] map[producer_byte_rate:5]" || len(acls) != 1 || acls[0].Text() != denial {
		s.t.Fatalf("etcd holds %s and %v", got, acls)
	}
	stored, err := backup.Open(s.t.Context(), s.bucket, "")
	s.must(err)
	if stored.Generation() > im.Cluster.Generation {
		return
	}
	if d := stored.Description; d.Generation != im.Cluster.Generation || d.Revision >= im.CatalogRevision {
		s.t.Fatalf("the bucket describes revision %d of generation %d, and etcd has %d of %d", d.Revision, d.Generation, im.CatalogRevision, im.Cluster.Generation)
	}
	described, _ := stored.Topic("orders")
	logs, err := stored.Reader.Survey(s.t.Context(), described.Logs())
	s.must(err)
	for i, p := range orders.Partitions {
		if p.Pointer.Manifest == "" || p.Pointer != meta.Pointer(logs[i].Pointer) || p.Epoch != logs[i].Epoch {
			s.t.Fatalf("partition %d is %+v, and the bucket has %+v", i, p, logs[i])
		}
	}
}

func TestARestoreCutOffAnywhereIsFinishedByARerun(t *testing.T) {
	for _, lands := range []bool{false, true} {
		for cut, done := 1, false; !done; cut++ {
			s, etcd := newSite(t), metatest.Blank()
			_, err := s.run(etcd, Options{}, func(n int, write func() error) error {
				if n < cut {
					return write()
				} else if n == cut && lands {
					s.must(write())
				}
				return errCutOff
			})
			if done = err == nil; !done && !errors.Is(err, errCutOff) {
				t.Fatal(err)
			}
			if etcd.Restoring || len(etcd.Keys()) == 0 {
				_, err = s.run(etcd, Options{}, nil)
				s.must(err)
			}
			if s.expectWhole(etcd); etcd.Image.Cluster.Generation != 1 {
				t.Fatalf("a cut at write %d has cost a generation", cut)
			}
		}
	}
}

func TestTwoRestoresAtOnceDoNotMix(t *testing.T) {
	for _, shared := range []bool{false, true} {
		for at, met := 1, true; met; at++ {
			s, first, second := newSite(t), metatest.Blank(), metatest.Blank()
			if met = false; shared {
				second = first
			}
			var last int
			_, err := s.run(first, Options{}, func(n int, write func() error) error {
				if last = n; n == at {
					_, err := s.run(second, Options{}, nil)
					s.must(err)
					met = true
				}
				return write()
			})
			if !met {
				break
			}
			s.expectWhole(second)
			// Only in its very last write can the first miss that it has been replaced.
			replaced := !shared && at == last && first.Image.Cluster.Generation < second.Image.Cluster.Generation
			if err == nil && !replaced || err != nil && !shared && !first.Restoring {
				t.Fatalf("met at write %d, the first has %+v and the error %v, and the second %+v", at, first.Image.Cluster, err, second.Image.Cluster)
			}
		}
	}
}

func TestWhatIsRefusedChangesNothing(t *testing.T) {
	unfinished := metatest.Blank()
	unfinished.Commit(meta.Claim{Cluster: meta.Cluster{ID: "other", Generation: 1}, Token: "t"}.Stake())
	for want, tc := range map[string]struct {
		edit func(*backup.Description)
		etcd *metatest.Store
	}{
		"a broker that starts before the restore": {etcd: metatest.New()},
		"an unfinished restore of cluster other":  {etcd: unfinished},
		"has used all 127 generations":            {edit: func(d *backup.Description) { d.Generation = meta.MaxGeneration }},
		`"later" is not a word of an ACL`:         {edit: func(d *backup.Description) { d.ACLs[0].Operation = "later" }},
		"orders-1 has no replicas":                {edit: func(d *backup.Description) { d.Topics[2].Replicas[1] = nil }},
		"collides":                                {edit: func(d *backup.Description) { d.Topics[2].Name = "__consumer.offsets" }},
	} {
		s, etcd := newSite(t), tc.etcd
		if etcd == nil {
			s, etcd = newSite(t, tc.edit), metatest.Blank()
		}
		for _, dry := range []bool{true, false} {
			_, err := s.run(etcd, Options{DryRun: dry}, func(int, func() error) error { return errors.New("it writes") })
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
}

func TestTheLastGenerationHasEpochsToLeadIn(t *testing.T) {
	s, etcd := newSite(t, func(d *backup.Description) { d.Generation = meta.MaxGeneration - 1 }), metatest.Blank()
	_, err := s.run(etcd, Options{}, nil)
	s.must(err)
	s.expectWhole(etcd)
	leader := etcd.Start(1, false).Member()
	etcd.Elect("orders", 0, leader, leader)
	if epoch := etcd.Image.Topic("orders").Partitions[0].Epoch; epoch != 127<<24+2 {
		t.Errorf("the first leader has epoch %#x", epoch)
	}
}

func TestDamageIsRestoredAroundOnlyIfAllowed(t *testing.T) {
	s, etcd := newSite(t), metatest.Blank()
	s.put("topics/orders-"+meta.TopicID{3}.String()+"/1/manifest.4.7-0123456789abcdef.json", `{"version":1,"crc32c":1,"body":{}}`)
	_, err := s.run(etcd, Options{}, nil)
	if err == nil || !strings.Contains(err.Error(), "--allow-damage") || !strings.Contains(err.Error(), "manifest.4.7-") {
		t.Fatalf("got %v", err)
	}
	if i := slices.IndexFunc(s.keys(), func(key string) bool { return strings.Contains(key, "/0/manifest.") }); i >= 0 {
		t.Errorf("the refused restore has written %s", s.keys()[i])
	}
	report, err := s.run(etcd, Options{AllowDamage: true}, nil)
	s.must(err)
	s.expectWhole(etcd)
	if p := report.Topics[0].Partitions; p[0].Damage != "" || !strings.Contains(p[1].Damage, "wrong checksum") {
		t.Errorf("the report has %+v", p)
	}
}

// A group that has lost its offsets may skip to the end, and the brokers delete the evidence.
func TestDamagedOffsetsAreGivenUpOnlyIfAllowed(t *testing.T) {
	const name = "0.7.1.0.0000000000000001-0123456789abcdef.offsets"
	s, etcd := newSite(t), metatest.Blank()
	s.put("groups/"+meta.TopicID{1}.String()+"/"+name, "spoilt")
	if _, err := s.run(etcd, Options{}, nil); err == nil || !strings.Contains(err.Error(), "--allow-damage") || !strings.Contains(err.Error(), name) {
		t.Fatalf("got %v", err)
	}
	report, err := s.run(etcd, Options{AllowDamage: true}, nil)
	s.must(err)
	s.expectWhole(etcd)
	if len(report.Offsets.Damage) != 1 || len(report.Offsets.Unsaved) != 1 {
		t.Errorf("the report has %+v", report.Offsets)
	}
}

func TestATopicDeletedAsTheRestoreBeginsStaysDeleted(t *testing.T) {
	s, etcd := newSite(t), metatest.Blank()
	report, err := s.run(etcd, Options{}, func(n int, write func() error) error {
		if n == 2 { // The old cluster still finds no later generation, and so may empty the topic.
			s.put("cluster/0.901-0.json", `{"version":1,"cluster_id":"`+lostCluster+`","revision":901,"topics":[]}`)
		}
		return write()
	})
	s.must(err)
	if len(report.Topics)+len(etcd.Image.Topics()) > 0 {
		t.Errorf("%+v is restored", report.Topics)
	}
}

func TestAnAbsurdTimestampFitsTheReport(t *testing.T) {
	if _, err := reportPartition(tier.ArchivedLog{End: 1, Newest: 1 << 62}).Time.MarshalJSON(); err != nil {
		t.Error(err)
	}
}
