package integration

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

func TestKafkaToolDumpLogSegmentsFindsBothTiersValid(t *testing.T) {
	t.Parallel()
	harness.Java(t)
	harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
		b := harness.StartBroker(t, bucket.Settings())
		ledger := b.NewTopic("dumped", 1, harness.Settings{"segment.bytes": "1048576"})
		// Uncompressed comes last, and fills the segment.
		for codec := len(codecs) - 1; codec > 0; codec-- {
			producer := b.Client(kgo.ProducerBatchCompression(franzCodecs[codec]))
			ledger.Produce(t, producer, harness.Load{Batches: 10, Records: 10, Size: 1000})
		}
		ledger.Produce(t, b.Client(), harness.Load{Batches: 60, Records: 10, Size: 2000})
		b.AwaitUploaded(ledger.Topic)
		// A stopped broker has all its indexes on disk, the active segment's too.
		b.Stop()

		logs := b.LocalFiles(ledger.Topic, 0, "*.log")
		indexes := b.LocalFiles(ledger.Topic, 0, "*index")
		if len(logs) != 2 || len(indexes) != 4 {
			t.Fatalf("the partition has %v and %v, want two segments with two indexes each", logs, indexes)
		}
		local := dump(t, append(logs, indexes...), "--deep-iteration")
		// The tool expects every file to begin at offset 0, whatever its name.
		local = strings.Replace(local, fmt.Sprintf("Non-consecutive offsets in %s\n  -1 is followed by %d\n", logs[1], harness.BaseOffset(logs[1])), "", 1)
		expectValid(t, local, ledger.End()[0])
		expectMatches(t, local, `(?m)^offset: \d+ position: [1-9]`, 30)
		expectMatches(t, local, `(?m)^timestamp: [1-9]\d+ offset: \d+$`, 4)
		expectMatches(t, dump(t, indexes, "--index-sanity-check"), `passed sanity check`, len(indexes))

		key := bucket.Segments(ledger.Topic, 0)[0]
		object, downloaded := bucket.Get(key), filepath.Join(t.TempDir(), filepath.Base(key))
		writeFile(t, downloaded, object)
		expectValid(t, dump(t, []string{downloaded}, "--deep-iteration"), harness.BaseOffset(logs[1]))

		// The check is worth something only if it can fail.
		object[len(object)-10] ^= 1
		writeFile(t, downloaded, object)
		if !complaint.MatchString(dump(t, []string{downloaded})) {
			t.Error("a flipped bit drew no complaint")
		}
	})
}

// complaint matches what DumpLogSegments prints of a fault; it exits with 0 regardless.
var complaint = regexp.MustCompile(`(?i).*(isvalid: false|invalid bytes|mismatch|non-consecutive|is followed by|out of order|not found|exception).*`)

func dump(t *testing.T, files []string, flags ...string) string {
	t.Helper()
	result := harness.Run(t, harness.KafkaTool(t, "DumpLogSegments", append(flags, "--files", strings.Join(files, ","))...))
	if result.Code != 0 {
		t.Fatalf("DumpLogSegments exited with %d:\n%s", result.Code, result.Stderr)
	}
	return result.Stdout + result.Stderr
}

// expectValid checks a dump that should show records in every codec.
func expectValid(t *testing.T, dump string, records int64) {
	t.Helper()
	if found := complaint.FindAllString(dump, 5); found != nil {
		t.Errorf("DumpLogSegments complains:\n%s", strings.Join(found, "\n"))
	}
	if shown := int64(strings.Count(dump, "\n| offset: ")); shown != records {
		t.Errorf("DumpLogSegments shows %d records, want %d", shown, records)
	}
	for _, codec := range codecs {
		expectMatches(t, dump, `compresscodec: `+codec+` .*isvalid: true`, 10)
	}
}
