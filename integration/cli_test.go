package integration

import (
	"fmt"
	"maps"
	"net"
	"regexp"
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

// terminal runs firn commands against one server.
type terminal struct {
	t *testing.T
	*harness.Endpoint
	stdin string
}

func (term terminal) typing(stdin string) terminal {
	term.stdin = stdin
	return term
}

// succeeds runs a command line and returns its output, in which each of the
// patterns must match.
func (term terminal) succeeds(line string, patterns ...string) string {
	term.t.Helper()
	result := term.CLI(term.stdin, strings.Fields(line)...)
	if result.Code != 0 {
		term.t.Fatalf("firn %s exited with %d:\n%s", line, result.Code, result.Stderr)
	}
	term.match(line, result.Stdout, patterns)
	return result.Stdout
}

// fails runs a command line whose errors must match each of the patterns.
func (term terminal) fails(line string, patterns ...string) {
	term.t.Helper()
	result := term.CLI(term.stdin, strings.Fields(line)...)
	if result.Code != 1 {
		term.t.Fatalf("firn %s exited with %d, not 1:\n%s%s", line, result.Code, result.Stdout, result.Stderr)
	}
	term.match(line, result.Stderr, patterns)
}

func (term terminal) prints(line, want string) {
	term.t.Helper()
	if got := term.succeeds(line); got != want {
		term.t.Errorf("firn %s printed %.200q, want %.200q", line, got, want)
	}
}

func (term terminal) match(line, text string, patterns []string) {
	term.t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			term.t.Errorf("firn %s printed nothing like %q:\n%s", line, pattern, text)
		}
	}
}

// spawn starts a command line that goes on running.
func (term terminal) spawn(line string) *harness.Process {
	term.t.Helper()
	return harness.Spawn(term.t, harness.Firn(term.t, append(strings.Fields(line), "-b", term.Addr)...))
}

func awaitPrinted(t *testing.T, stream func() string, text string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("%q is printed", text), func() error {
		if got := stream(); !strings.Contains(got, text) {
			return fmt.Errorf("so far: %q", got)
		}
		return nil
	})
}

// silentAddr returns an address that takes connections and never answers.
func silentAddr(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener.Addr().String()
}

func TestCLIManagesATopicFromCreationToDeletion(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t)
	term := terminal{t: t, Endpoint: &b.Endpoint}
	hasSettings := func(want harness.Settings) {
		t.Helper()
		if got := b.TopicSettings("orders"); !maps.Equal(got, want) {
			t.Errorf("the topic has the settings %v, want %v", got, want)
		}
	}

	term.prints("topic list", "")
	term.succeeds("topic create orders -p 2 --retention 30d --local-retention 2h --segment-size 128MiB -c compression.type=zstd",
		"2 partitions and replication factor 1", "at 128 MiB", "evicted after 2 hours", "deleted after 30 days")
	hasSettings(harness.Settings{"retention.ms": "2592000000", "local.retention.ms": "7200000", "segment.bytes": "134217728", "compression.type": "zstd"})
	term.succeeds("topic list", `^orders +2 +1 +on +30 days +2 hours$`)

	term.typing("a\nb\n").succeeds("produce orders -p 1")
	term.succeeds("topic describe orders", `^compression.type +zstd +topic$`, `^0 +1 +1 +1 +0 +0$`, `^1 +1 +1 +1 +0 +2$`)
	term.succeeds("topic describe orders --all-configs", `^max.message.bytes +1048588 +default$`)

	term.succeeds("topic alter orders -p 3 --retention forever --retention-size 1.5GB --local-retention default --reset compression.type",
		"3 partitions, up from 2", "deleted beyond 1.5 GB per partition")
	hasSettings(harness.Settings{"retention.ms": "-1", "retention.bytes": "1500000000", "segment.bytes": "134217728"})

	term.fails("topic create orders", "already exists")
	term.fails("topic create other --retention 1h --local-retention 2h", `^--retention sets retention\.ms, and --local-retention sets local\.retention\.ms`)
	term.fails("produce a/b", "ASCII letters")
	term.fails("topic create other -c retension.ms=5", `retention\.ms`)
	term.fails("topic create other -r 3", "(?i)replication factor")
	term.fails("topic create \x1b[2J", `\\x1b\[2J`, `\A[^\x1b]*\z`)
	term.fails("topic alter orders -p 1 --retention 1d", "cannot be removed")
	term.fails("topic alter orders -p 9 --segment-size 1KiB", `segment\.bytes`)
	term.fails("topic delete orders ordres", `"ordres" does not exist`)
	term.succeeds("topic list", `^orders +3 +1 +on +1.5 GB +1.5 GB$`)

	term.prints("topic delete orders", "Deleted topic orders.\n")
	for _, command := range []string{"topic describe", "topic alter -p 2", "topic delete", "consume", "tier status"} {
		term.fails(command+" orders", `"orders" does not exist.*firn topic create`)
	}
	term.prints("topic list", "")
}

func TestCLITurnsTieringOffOnlyWithConsent(t *testing.T) {
	t.Parallel()
	term := terminal{t: t, Endpoint: &harness.StartBroker(t).Endpoint}
	term.succeeds("topic create orders --tiering off", `^Tiering: +Off`)
	term.succeeds("topic alter orders --tiering off", `^Tiering: +Off`)
	term.succeeds("topic alter orders --tiering paused", `^Tiering: +Paused`)
	for range 2 { // the first consent must not cover the second time
		term.succeeds("topic alter orders --tiering on", `^Tiering: +On`)
		term.fails("topic alter orders --tiering off", "--delete-remote")
		term.succeeds("topic alter orders --tiering off --delete-remote", `^Tiering: +Off`)
	}
	term.succeeds("topic alter orders --tiering on")
	if own := term.TopicSettings("orders"); len(own) != 1 {
		t.Errorf("settings are left over: %v", own)
	}
}

func TestCLISaysWhatToDoWithoutABroker(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t, harness.Settings{"advertised.listeners": "PLAINTEXT://" + harness.FreeAddr(t)})
	for addr, advice := range map[string]string{
		harness.FreeAddr(t): "connection refused\nStart one with 'firn serve'",
		silentAddr(t):       "no answer in 1 second",
		b.HTTPAddr:          "give its Kafka listener",
	} {
		result := harness.Run(t, harness.Firn(t, "topic", "list", "-b", addr, "--timeout", "1s"))
		if result.Code != 1 || !strings.Contains(result.Stderr, advice) {
			t.Errorf("exit %d with %q, want advice with %q", result.Code, result.Stderr, advice)
		}
	}
	terminal{t: t, Endpoint: &b.Endpoint}.fails("topic create orders", `advertised\.listeners`)
}

func TestCLITierStatusFollowsRecordsToTheBucket(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t)
	term := terminal{t: t, Endpoint: &b.Endpoint}
	term.succeeds("topic create orders -p 2")
	term.succeeds("topic create scratch --tiering off")
	term.typing("a\nb\nc\n").succeeds("produce orders -p 0")
	term.succeeds("tier status", `^Bucket: file://`,
		`^orders +0 +0-2 +\d+ B in 1 segment +- +- +\d+ B, \d+s +none +-$`, `^orders +1 +- +- +- +- +none +none +-$`, `^scratch +0 .* not uploading +-$`)

	b.MakeCold("orders")
	term.typing("d\n").succeeds("produce orders -p 0")
	if out := term.succeeds("tier status orders", `^orders +0 +3-3 +\d+ B in 1 segment +0-2 +\d+ B in 1 segment +\d+ B, \d+s +none +-$`); strings.Contains(out, "scratch") {
		t.Errorf("a topic that was not asked for is shown:\n%s", out)
	}
	term.prints("consume orders -e", "a\nb\nc\nd\n")
}

func TestCLITierStatusNamesABucketProblemOnce(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t, harness.Settings{
		"remote.storage.url":        "s3://logs/firn",
		"remote.storage.endpoint":   "http://" + harness.FreeAddr(t),
		"remote.storage.access.key": harness.AccessKey,
		"remote.storage.secret.key": harness.SecretKey,
	})
	term := terminal{t: t, Endpoint: &b.Endpoint}
	b.NewTopic("orders", 3, harness.SegmentPerBatch()).Produce(t, b.Client(), harness.Load{Batches: 6, Records: 1, Size: 10})

	awaitPrinted(t, func() string { return term.succeeds("tier status") }, "PROBLEM")
	out := term.succeeds("tier status", `^PROBLEM: .*remote\.storage\.endpoint`, `^orders +2 +0-5 .* \d segments?, \d+ B, \d+s `)
	if strings.Count(out, "remote.storage.endpoint") != 1 || strings.Contains(out, harness.SecretKey) {
		t.Errorf("the problem is repeated, or the key is shown:\n%s", out)
	}
	if status, _ := b.Get("/readyz"); status != 200 || b.Metric("firn_bucket_usable") != 0 || b.Metric("firn_upload_pending_bytes") == 0 {
		t.Errorf("want a ready broker whose metrics show the problem; /readyz answers %d", status)
	}
}

func TestKafkaToolBrokerApiVersionsPassesOverTheStatusRequest(t *testing.T) {
	t.Parallel()
	harness.Java(t)
	if out := harness.StartBroker(t).KafkaTool("BrokerApiVersionsCommand"); !strings.Contains(out, "UNKNOWN(18000): 0") {
		t.Errorf("got:\n%s", out)
	}
}
