package bucket

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

// runTier runs a subcommand of firn tier, which must end with that status.
func runTier(t *testing.T, env []string, status int, args ...string) harness.Result {
	t.Helper()
	cmd := harness.Firn(t, append([]string{"tier"}, args...)...)
	cmd.Dir, cmd.Env = t.TempDir(), append(cmd.Env, env...)
	result := harness.Run(t, cmd)
	if result.Code != status {
		t.Fatalf("firn tier %s exits with %d, want %d:\n%s", strings.Join(args, " "), result.Code, status, result.Stderr)
	}
	return result
}

func sortedLines(text string) []string { return slices.Sorted(strings.Lines(text)) }

func TestCatPrintsWhatConsumeDidOnceTheBrokerIsGone(t *testing.T) {
	t.Parallel()
	bucket := harness.SharedMinIO(t).NewBucket(t, "s3")
	b := harness.StartBroker(t, bucket.Settings(), harness.Settings{"transaction.state.log.num.partitions": "1"})
	ledger := b.NewTopic("orders", 2, harness.SegmentsOf(3))
	ledger.Produce(t, b.Client(), harness.Load{Batches: harness.Size(5, 100), Records: 4, Size: 20})
	x := b.Transactor(&harness.Journal{Topic: "orders"}, "till", harness.Version2, 0)
	for _, outcome := range []harness.Outcome{harness.Aborted, harness.Committed} {
		harness.Check(t, errors.Join(x.Write(t.Context(), 0, 1, 0), x.End(t.Context(), outcome)))
	}
	b.AwaitStable("orders")
	b.CreateTopic("unwritten", 1)
	b.MakeCold("orders")

	var first []time.Time // of partition 1
	for _, r := range b.ReadAll("orders", kgo.KeepControlRecords()) {
		if r.Partition == 1 {
			first = append(first, r.Timestamp)
		}
	}
	when := first[10].Format(time.RFC3339Nano)
	printed := map[string]string{}
	for _, flags := range []string{
		"--json --isolation-level read_committed",
		"--show-offsets --show-timestamps --show-headers --key-separator : --isolation-level read_uncommitted",
		"--partition 1 --from 6 --count 7 --show-offsets",
		"--partition 1 --from " + when + " --isolation-level read_committed",
	} {
		printed[flags] = b.CLI("", append([]string{"consume", "orders", "--until-end"}, strings.Fields(flags)...)...).Stdout
	}
	ends := b.Offsets("orders", harness.Latest)
	b.Stop()
	b.WipeDisk()

	store := storeproxy.Start(t, bucket.Server.Addr)
	readOnly := harness.SamplePolicy(t)
	for _, action := range readOnly.Actions() {
		if action != "s3:ListBucket" && action != "s3:GetObject" {
			readOnly = readOnly.Without(action)
		}
	}
	settings, keys := bucket.Under(readOnly)
	for _, where := range [][]string{
		{"minio://" + bucket.Name + "/" + harness.Prefix, "--endpoint", store.URL},
		{settings.With(harness.Settings{"remote.storage.endpoint": store.URL}).File(t)},
	} {
		run := func(args ...string) string { return runTier(t, keys, 0, append(args, where...)...).Stdout }
		for flags, want := range printed {
			if got := run(append([]string{"cat", "orders", "--until-end"}, strings.Fields(flags)...)...); want == "" || !slices.Equal(sortedLines(got), sortedLines(want)) {
				t.Errorf("with %s, cat prints\n%.1000s\nand consume printed\n%.1000s", flags, got, want)
			}
		}
		if got, want := run("cat", "orders", "--json"), printed["--json --isolation-level read_committed"]; len(got) != len(want) {
			t.Errorf("by default cat prints %d bytes, and the committed records are %d", len(got), len(want))
		}
		before := slices.IndexFunc(first, first[10].Equal)
		for until, want := range map[string]int{"7": 7, when: before} {
			if got := strings.Count(run("cat", "orders", "-p", "1", "--json", "--until", until), "\n"); got != want {
				t.Errorf("cat prints %d records before %s, want %d", got, until, want)
			}
		}

		harness.ExpectMatches(t, run("ls"), `(?m)^(orders +2 +[1-9]\d* +[\d.]+ KiB +20\S+|unwritten +1 +0 +0 B +-)$`, 2)
		var listed struct {
			Topics []struct {
				States []struct {
					End      int64 `json:"tiered_end"`
					Oldest   int64 `json:"oldest_timestamp"`
					Segments int
				} `json:"partition_states"`
			}
		}
		harness.Check(t, json.Unmarshal([]byte(run("ls", "orders", "--json")), &listed))
		if p := listed.Topics[0].States[1]; p.End != ends[1] || p.Oldest != first[0].UnixMilli() || p.Segments != len(bucket.Segments("orders", 1)) {
			t.Errorf("partition 1 is listed as %+v; it ends at %d and began at %v", p, ends[1], first[0])
		}
	}
	if writes := store.Requests(storeproxy.Writes()); len(writes) > 0 {
		t.Errorf("reading has tried %v", writes)
	}

	// A store that fails is not an empty one, and a bucket that is missing is not made.
	where := []string{"s3://" + bucket.Name + "/" + harness.Prefix, "--endpoint", store.URL}
	store.Inject(storeproxy.Fault{Refuse: storeproxy.AccessDenied}, storeproxy.Key(`/1/manifest\.`))
	harness.ExpectMatches(t, runTier(t, keys, 1, append([]string{"ls"}, where...)...).Stderr, `partition 1 of topic "orders".*AccessDenied`, 1)
	absent := bucket.Settings().With(harness.Settings{
		"remote.storage.url": "s3://" + bucket.Name + "-absent", "remote.storage.endpoint": store.URL, "remote.storage.create.bucket": "true",
	})
	harness.ExpectMatches(t, runTier(t, nil, 1, "ls", absent.File(t)).Stderr, `has no bucket`, 1)
	if made := store.Requests(storeproxy.Ops(storeproxy.CreateBucket)); len(made) > 0 {
		t.Errorf("reading has tried %v", made)
	}
}

func TestLsAndCatSayWhatIsWrongWithABucket(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t, harness.Settings{"remote.storage.delete.delay.ms": "3600000"})
	b.NewTopic("orders", 1, harness.SegmentPerBatch()).Produce(t, b.Client(), harness.Load{Batches: 6, Records: 2, Size: 20})
	b.MakeCold("orders")
	b.Stop()
	data := b.LogDirs()[0]
	objects := func(pattern string) []string {
		paths, err := filepath.Glob(filepath.Join(data, "_bucket", pattern))
		harness.Check(t, err)
		return paths
	}
	refused := func(pattern string, args ...string) (stdout string) {
		t.Helper()
		result := runTier(t, nil, 1, args...)
		harness.ExpectMatches(t, result.Stderr, pattern, 1)
		return result.Stdout
	}
	lines := func(what, text string, want int64) {
		t.Helper()
		if got := strings.Count(text, "\n"); int64(got) != want {
			t.Errorf("%s, cat prints %d records, want %d", what, got, want)
		}
	}
	flip := func(path string) {
		content, err := os.ReadFile(path)
		harness.Check(t, err)
		content[len(content)-5] ^= 1
		harness.Check(t, os.WriteFile(path, content, 0o600))
	}

	harness.ExpectUntouched(t, func() {
		lines("from a log dir", runTier(t, nil, 0, "cat", data, "orders", "--json").Stdout, 12)
		refused(`has no topic "order"`, "cat", "order", data)
		refused(`has no partition 1; it has 1 partition`, "cat", "orders", data, "-p", "0,1")
		refused(`between 0 and 12`, "cat", "orders", data, "--from", "13")
		refused(`holds no cluster`, "ls", "file://"+data+"/absent")
		refused(`ends just before the folder that has the cluster's id`, "ls", objects("*")[0])
	}, data)
	if _, err := os.Stat(data + "/absent"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("reading has made a directory: %v", err)
	}

	segments := objects("*/topics/*/0/*.log")
	from, to := harness.BaseOffset(segments[1]), harness.BaseOffset(segments[2])
	flip(segments[1])
	lines("before a flipped bit", refused(fmt.Sprintf(`offsets %d to %d: \S+\.log is damaged`, from, to-1), "cat", "orders", data, "--json"), from)
	lines("after it", runTier(t, nil, 0, "cat", "orders", data, "--json", "--from", fmt.Sprint(to)).Stdout, 12-to)
	flip(segments[1])

	damaged := filepath.Join(filepath.Dir(segments[0]), "manifest.7.1-0123456789abcdef.json")
	harness.Check(t, os.WriteFile(damaged, []byte(`{"version":1,"crc`), 0o600))
	lines("below a damaged manifest", refused(`orders-0 may lack records.*manifest\.7\.1`, "cat", "orders", data, "--json"), 12)
	harness.ExpectMatches(t, refused(`manifest\.7\.1\S+ is damaged`, "ls", data), `(?m)^orders +1 `, 1)
	harness.Check(t, os.Remove(damaged))

	id := filepath.Base(objects("*")[0])
	harness.Check(t, os.CopyFS(filepath.Join(data, "_bucket", "~other", "generation"), os.DirFS(objects("*/generation")[0])))
	refused(`2 clusters: `+id+` and ~other\. Choose one with --cluster`, "ls", data)
	lines("with --cluster", runTier(t, nil, 0, "cat", "orders", data, "--json", "--cluster", " "+id+"\r").Stdout, 12)
}
