package bucket

import (
	"fmt"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/firn/firn/integration/internal/harness"
)

// hurryScrub is what an operator does once 'firn tier verify' has found a fault.
func hurryScrub(t *testing.T, e *harness.Endpoint) {
	t.Helper()
	answers, err := e.Admin().AlterBrokerConfigs(harness.Context(t), []kadm.AlterConfig{
		{Name: "remote.storage.scrub.interval.ms", Value: new("100")},
		{Name: "remote.storage.scrub.bytes.per.second", Value: new("200000000")},
	})
	harness.Check(t, err)
	harness.Check(t, answers[0].Err)
}

func TestTheScrubUploadsAgainWhatTheDiskStillHas(t *testing.T) {
	t.Parallel()
	eachObjectStore(t, func(t *testing.T, s objectStore) {
		b := harness.StartBroker(t, s.Settings(), harness.Settings{"broker.session.timeout.ms": "30000"})
		ledger := b.NewTopic("orders", 1, harness.SegmentPerBatch())
		ledger.Produce(t, b.Client(), harness.Load{Batches: 14, Records: 3, Size: 100})
		b.AwaitUploaded("orders")
		harness.Eventually(t, "older manifests are swept", func() error {
			if manifests := keysMatching(s, `/manifest\.`); len(manifests) > 1 {
				return fmt.Errorf("there are %q", manifests)
			}
			return nil
		})
		segments, harmed := keysMatching(s, `\.log$`), 0
		for _, suffix := range []string{".log", ".meta"} {
			for _, harm := range harms {
				harm(s, strings.TrimSuffix(segments[harmed], ".log")+suffix)
				harmed++
			}
		}
		if r := verifyBucket(t, s.Settings(), "--deep"); len(r.Findings) != harmed {
			t.Fatalf("%d objects are harmed: %+v", harmed, r)
		}
		harms["flipped"](s, keysMatching(s, `/manifest\.`)[0])

		hurryScrub(t, &b.Endpoint)
		harness.Eventually(t, "the bucket is sound", func() error {
			if r := verifyBucket(t, s.Settings(), "--deep"); r.Result != "sound" {
				return fmt.Errorf("%+v", r)
			}
			return metricReaches(b, "firn_bucket_mends_total", float64(harmed))
		})
		harness.ExpectMatches(t, b.Log(), `replaced a lost or damaged object.*`+regexp.QuoteMeta(path.Base(segments[0])), 1)
		b.MakeCold("orders")
		b.Restart()
		b.Verify(ledger)
	})
}

func TestTheScrubReportsWhatItCannotMend(t *testing.T) {
	t.Parallel()
	s := directoryStore{t, t.TempDir()}
	b := harness.StartBroker(t, s.Settings(), harness.Settings{"broker.session.timeout.ms": "30000"})
	ledger := b.NewTopic("orders", 1, harness.SegmentPerBatch())
	ledger.Produce(t, b.Client(), harness.Load{Batches: 4, Records: 3, Size: 100})
	b.MakeCold("orders")
	key := keysMatching(s, `\.log$`)[0]
	sound := s.Get(key)
	harms["flipped"](s, key)

	hurryScrub(t, &b.Endpoint)
	harness.Eventually(t, "the scrub finds it", func() error { return metricReaches(b, "firn_bucket_objects_damaged", 1) })
	name := regexp.QuoteMeta(path.Base(key))
	harness.ExpectMatches(t, b.CLI("", "tier", "status").Stdout, `PROBLEM: broker 1 has found 1 object of .*orders-0.* lost or damaged.*`+name+`.*has no copy`, 1)
	harness.ExpectMatches(t, b.Log(), `the bucket has lost or damaged an object.*`+name, 1)

	s.Put(key, sound)
	harness.Eventually(t, "the report ends", func() error {
		if metricReaches(b, "firn_bucket_objects_damaged", 1) == nil {
			return fmt.Errorf("%s is still reported", key)
		}
		return nil
	})
	b.Verify(ledger)
}
