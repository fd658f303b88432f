package bucket

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

// objectStore is a bucket that a test can spoil, on MinIO or in a directory.
type objectStore interface {
	Settings() harness.Settings
	Keys() []string
	Get(key string) []byte
	Put(key string, data []byte)
	Delete(key string)
}

type directoryStore struct {
	t    *testing.T
	root string
}

func (d directoryStore) Settings() harness.Settings {
	return harness.Settings{"remote.storage.url": "file://" + d.root}
}

func (d directoryStore) Keys() (keys []string) {
	// What a running broker deletes meanwhile is no error.
	_ = fs.WalkDir(os.DirFS(d.root), ".", func(key string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			keys = append(keys, key)
		}
		return nil
	})
	return keys
}

func (d directoryStore) Get(key string) []byte {
	data, err := os.ReadFile(filepath.Join(d.root, key))
	harness.Check(d.t, err)
	return data
}

func (d directoryStore) Put(key string, data []byte) {
	harness.Check(d.t, os.WriteFile(filepath.Join(d.root, key), data, 0o600))
}

func (d directoryStore) Delete(key string) { harness.Check(d.t, os.Remove(filepath.Join(d.root, key))) }

func eachObjectStore(t *testing.T, test func(*testing.T, objectStore)) {
	for _, driver := range harness.Size([]string{"file", "s3"}, []string{"file", "s3", "minio"}) {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			if driver == "file" {
				test(t, directoryStore{t, t.TempDir()})
			} else {
				test(t, harness.SharedMinIO(t).NewBucket(t, driver))
			}
		})
	}
}

func keysMatching(s objectStore, pattern string) []string {
	re := regexp.MustCompile(pattern)
	return slices.DeleteFunc(s.Keys(), func(key string) bool { return !re.MatchString(key) })
}

// harms are what can befall an object.
var harms = map[string]func(s objectStore, key string){
	"flipped": func(s objectStore, key string) {
		data := s.Get(key)
		data[len(data)/2] ^= 1
		s.Put(key, data)
	},
	"truncated": func(s objectStore, key string) {
		data := s.Get(key)
		s.Put(key, data[:len(data)/2])
	},
	"missing": objectStore.Delete,
}

type verifyReport struct {
	Result   string
	Segments int
	Orphans  int
	Findings []struct {
		Problem, Kind, Key, Advice string
		From                       *int64 `json:"from_offset"`
		To                         *int64 `json:"to_offset"`
	}
}

func runVerify(t *testing.T, settings harness.Settings, args ...string) harness.Result {
	t.Helper()
	for key, value := range settings {
		args = append(args, "--override", key+"="+value)
	}
	return harness.Run(t, harness.Firn(t, append([]string{"tier", "verify"}, args...)...))
}

// verifyBucket also checks that the exit status agrees with the report.
func verifyBucket(t *testing.T, settings harness.Settings, args ...string) (report verifyReport) {
	t.Helper()
	r := runVerify(t, settings, append(args, "--json")...)
	if err := json.Unmarshal([]byte(r.Stdout), &report); err != nil || r.Code != map[bool]int{true: 0, false: 1}[report.Result == "sound"] {
		t.Fatalf("verify %v: %v, %+v", args, err, r)
	}
	return report
}

// stockBucket leaves a bucket with every kind of object, none that awaits deletion, and no broker.
func stockBucket(t *testing.T, s objectStore) {
	b := harness.StartBroker(t, s.Settings(), harness.EagerCleaner(), harness.Settings{
		"remote.storage.delete.delay.ms": "100", "broker.session.timeout.ms": "30000", "offsets.topic.num.partitions": "1",
	})
	b.NewTopic("orders", 1, harness.SegmentPerBatch()).Produce(t, b.Client(), harness.Load{Batches: 6, Records: 3, Size: 100})
	b.AwaitUploaded("orders")
	if harness.Full() {
		b.NewTopic("long", 1, harness.SegmentPerBatch()).Produce(t, b.Client(), harness.Load{Batches: 420, Records: 1, Size: 10})
		b.AwaitUploaded("long")
	}

	b.CreateTopic("prices", 1, harness.CompactAtOnce(), harness.Settings{"remote.storage.enable": "true", "segment.bytes": "1048576"})
	// Only a segment that is at least a quarter full gets a key list.
	large := make([]byte, 300<<10)
	rand.Read(large)
	(&harness.Keyed{Topic: "prices"}).Put(t, b.Client(), "a", string(large))

	var offsets kadm.Offsets
	offsets.AddOffset("orders", 0, 3, -1)
	harness.Check(t, b.Admin().CommitAllOffsets(harness.Context(t), "billing", offsets))
	harness.Eventually(t, "the bucket is at rest", func() error {
		if r := verifyBucket(t, s.Settings(), "--grace", "0"); r.Result != "sound" || r.Orphans > 0 || len(keysMatching(s, `\.keys$`)) == 0 {
			return fmt.Errorf("%+v in %q", r, s.Keys())
		}
		return nil
	})
	b.Stop()
}

func TestVerifyFindsAFlippedBitAMissingObjectAndATruncatedOne(t *testing.T) {
	t.Parallel()
	eachObjectStore(t, func(t *testing.T, s objectStore) {
		stockBucket(t, s)
		if r := verifyBucket(t, s.Settings(), "--deep", "--grace", "0"); r.Result != "sound" || r.Segments < 3 {
			t.Fatalf("before any harm: %+v", r)
		}
		for kind, at := range map[string]struct{ pattern, topic string }{
			"segment": {`/orders-.*\.log$`, "orders"}, "index": {`/orders-.*\.meta$`, "orders"}, "manifest": {`/orders-.*/manifest\.`, "orders"},
			"page": {`/long-.*/page\.`, "long"}, "keys": {`\.keys$`, "prices"},
			"description": {`/cluster/`, ""}, "groups": {`/groups/`, ""}, "generation": {`/generation/`, ""},
		} {
			if kind == "page" && !harness.Full() {
				continue
			}
			// Those of the cluster come in versions, of which an older would stand in for a missing one.
			keys := keysMatching(s, at.pattern)
			if at.topic != "" {
				keys = keys[len(keys)/2:][:1]
			}
			for how, harm := range harms {
				sound := map[string][]byte{}
				for _, key := range keys {
					sound[key] = s.Get(key)
					harm(s, key)
				}
				expectFinding(t, s, kind, how, at.topic, keys)
				for key, data := range sound {
					s.Put(key, data)
				}
			}
		}
	})
}

func expectFinding(t *testing.T, s objectStore, kind, how, topic string, keys []string) {
	t.Helper()
	args := []string{"--grace", "0"}
	if topic != "" {
		args = append(args, topic)
	}
	if kind == "segment" && how == "flipped" || kind == "keys" && how != "missing" {
		args = append(args, "--deep")
	}
	problem := "damaged"
	if how == "missing" {
		if problem = how; kind == "manifest" {
			kind = "partition"
		}
	}
	if kind == "generation" && how == "missing" {
		if r := runVerify(t, s.Settings(), args...); r.Code != 1 || !strings.Contains(r.Stderr, "holds no cluster") {
			t.Errorf("with no generation: %+v", r)
		}
		return
	}
	r := verifyBucket(t, s.Settings(), args...)
	if r.Result != "damaged" || len(r.Findings) == 0 || len(r.Findings) > len(keys) {
		t.Errorf("%s, %s: %+v", kind, how, r)
		return
	}
	f := r.Findings[0]
	named := slices.ContainsFunc(keys, func(key string) bool { return strings.Contains(key, f.Key) })
	if f.Problem != problem || f.Kind != kind || !named || f.Advice == "" {
		t.Errorf("%s, %s: %+v", kind, how, f)
	}
	if (kind == "segment" || kind == "index") && (f.From == nil || *f.From != harness.BaseOffset(path.Base(keys[0])) || *f.To <= *f.From) {
		t.Errorf("%s, %s: it names other offsets than those of %s", kind, how, keys[0])
	}
}

func TestVerifyTellsDamageFromOrphansAndFromAStoreThatRefuses(t *testing.T) {
	t.Parallel()
	bucket := harness.SharedMinIO(t).NewBucket(t, "s3")
	b := harness.StartBroker(t, bucket.Settings(), harness.Settings{"broker.session.timeout.ms": "30000"})
	b.NewTopic("orders", 1, harness.SegmentPerBatch()).Produce(t, b.Client(), harness.Load{Batches: 6, Records: 3, Size: 100})
	b.AwaitUploaded("orders")
	b.Stop()
	segment := bucket.Segments("orders", 0)[0]
	expect := func(r harness.Result, code int, patterns ...string) {
		t.Helper()
		for _, pattern := range patterns {
			harness.ExpectMatches(t, r.Stdout+r.Stderr, pattern, 1)
		}
		if r.Code != code {
			t.Errorf("the exit status is %d: %+v", r.Code, r)
		}
	}

	bucket.Put(path.Dir(segment)+"/00000000000000000001.0-0123456789abcdef.log", []byte("stray"))
	expect(runVerify(t, bucket.Settings()), 0, `Checking \d+ segments of 1 partition`, `orders +1 +\d+ .* 0 +0 +sound`, `No fault in .*--deep`)
	expect(runVerify(t, bucket.Settings(), "--grace", " 0 "), 0, `WARNING: \d+ orphans?, .*0123456789abcdef\.log`)
	expect(runVerify(t, bucket.Settings(), "ordres"), 1, `has no topic "ordres"`)

	proxy := storeproxy.Start(t, bucket.Server.Addr)
	proxy.Inject(storeproxy.Fault{Refuse: storeproxy.AccessDenied}, storeproxy.Ops(storeproxy.Get), storeproxy.Key(regexp.QuoteMeta(path.Base(segment))))
	proxied := bucket.Settings().With(harness.Settings{"remote.storage.endpoint": proxy.URL})
	expect(runVerify(t, proxied, "--deep"), 1, `UNCHECKED: orders-0, offsets 0 to \d+: .*AccessDenied`, ` incomplete`, `the rest is sound`)

	harms["truncated"](bucket, segment)
	expect(runVerify(t, bucket.Settings()), 1, `DAMAGED: orders-0, offsets 0 to \d+: .*and should have`, `WHAT TO DO: `, `has 1 fault`)
}

func TestVerifyRaisesNoAlarmBesideARunningCluster(t *testing.T) {
	t.Parallel()
	s := harness.SharedMinIO(t).NewBucket(t, "s3")
	b := harness.StartBroker(t, s.Settings(), harness.EagerCleaner(), harness.Settings{
		"broker.session.timeout.ms": "30000", "remote.upload.interval.ms": "1000",
		"remote.storage.scrub.interval.ms": "50", "remote.storage.scrub.bytes.per.second": "200000000",
	})
	load := b.StartWorkload(b.NewTopic("orders", 2, harness.SegmentsOf(4)), harness.Pace{})
	b.CreateTopic("prices", 1, harness.CompactAtOnce(), harness.Settings{"remote.storage.enable": "true"})
	prices, client := &harness.Keyed{Topic: "prices"}, b.Client()
	for round := range harness.Size(4, 40) {
		brief := fmt.Sprint("brief-", round)
		b.NewTopic(brief, 1, harness.SegmentPerBatch(), harness.Settings{"retention.bytes": "1"}).Produce(t, client, harness.Load{Batches: 4, Records: 1, Size: 10})
		prices.Put(t, client, "a", fmt.Sprint(round), fmt.Sprint(round), "1")
		if round > 0 {
			b.DeleteTopic(fmt.Sprint("brief-", round-1))
		}
		load.AwaitWrites()
		if r := verifyBucket(t, s.Settings(), "--deep"); r.Result != "sound" || r.Orphans > 0 {
			t.Fatalf("round %d: %+v", round, r)
		}
	}
	load.Finish()
	harness.Eventually(t, "the scrub has made a pass", func() error { return metricReaches(b, "firn_bucket_scrubs_total", 1) })
	if found := b.Metric("firn_bucket_damage_total"); found > 0 {
		t.Errorf("the scrub has accused %v objects", found)
	}
}

func metricReaches(b *harness.Broker, name string, least float64) error {
	if value := b.Metric(name); value < least {
		return fmt.Errorf("%s is %v", name, value)
	}
	return nil
}
