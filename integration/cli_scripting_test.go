package integration

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

func (term terminal) printsJSON(line, want string) {
	term.t.Helper()
	var got bytes.Buffer
	if err := json.Compact(&got, []byte(term.succeeds(line+" --json"))); err != nil || got.String() != want {
		term.t.Errorf("firn %s --json printed\n%s (%v), want\n%s", line, &got, err, want)
	}
}

func TestCLICopiesRecordsUnchangedThroughJSON(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t)
	term := terminal{t: t, Endpoint: &b.Endpoint}
	term.CreateTopic("orders", 2)
	term.CreateTopic("copy", 2)
	old := time.Now().Add(-time.Hour) // far beyond --timeout
	sent := []*kgo.Record{
		{Key: []byte("a\tb"), Value: []byte("one\ntwo\r\n"), Timestamp: old},
		{Key: []byte{0xff, 0}, Value: []byte{}, Headers: []kgo.RecordHeader{{Key: "h", Value: []byte{0xc3}}, {Key: "h"}}},
		{Key: []byte{}, Timestamp: old.Add(-time.Hour)},
		{Value: make([]byte, 900_000)},
	}
	client := term.Client(kgo.DefaultProduceTopic("orders"), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.RecordDeliveryTimeout(24*time.Hour))
	for _, r := range sent {
		r.Partition = 1
	}
	harness.Check(t, client.ProduceSync(harness.Context(t), sent...).FirstErr())

	term.typing(term.succeeds("consume orders -e --json")).succeeds("produce copy --json")
	copies := b.ReadAll("copy")
	if len(copies) != len(sent) {
		t.Fatalf("%d records were copied, of %d", len(copies), len(sent))
	}
	for i, got := range copies {
		want := sent[i]
		sameHeaders := len(got.Headers)+len(want.Headers) == 0 || reflect.DeepEqual(got.Headers, want.Headers)
		if !reflect.DeepEqual([][]byte{got.Key, got.Value}, [][]byte{want.Key, want.Value}) || !sameHeaders || got.Partition != 1 || !got.Timestamp.Equal(want.Timestamp) {
			t.Errorf("record %d became %.40q, %.40q, %q, at %s in partition %d", i, got.Key, got.Value, got.Headers, got.Timestamp, got.Partition)
		}
	}

	term.CreateTopic("narrow", 1, harness.Settings{"max.message.bytes": "200"})
	term.typing("\ufeff"+`{"value":"a","headers":[{"key":"x","value":"1"}]}`+"\r\n\r\n"+`{"value":"b","partition":1}`).
		fails("produce narrow --json -H y=2=3", `line 3: topic "narrow" has no partition 1`, "1 of 1 record")
	term.typing(`{"value":"b","partition":1}`).succeeds("produce narrow --json -p 0")
	term.typing("c").succeeds("produce narrow -k k -H z=")
	term.typing(`{"value":"`+strings.Repeat("x", 105)+`"}`).fails("produce narrow --json", "line 1 is longer")
	term.prints("consume narrow -e --show-headers --show-keys", "x=1,y=2=3\t\ta\n\t\tb\nz=\tk\tc\n")
}

func TestCLIGivesUpOnAJSONRecordThatIsNotAcknowledged(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t)
	b.CreateTopic("orders", 1)
	cmd := harness.Firn(t, "produce", "orders", "--json", "--timeout", "2s", "-b", b.Addr)
	stdin, err := cmd.StdinPipe()
	harness.Check(t, err)
	producer := harness.Spawn(t, cmd)
	fmt.Fprintln(stdin, `{"value":"stored"}`)
	terminal{t: t, Endpoint: &b.Endpoint}.prints("consume orders -n 1", "stored\n")
	b.Kill()
	fmt.Fprintln(stdin, `{"value":"lost"}`)
	if result := producer.Wait(t); result.Code != 1 || !strings.Contains(result.Stderr, "was not acknowledged") {
		t.Errorf("the producer ended with %+v", result)
	}
}

func TestCLIConsumesFromATimeInTheBucket(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t)
	term, now := terminal{t: t, Endpoint: &b.Endpoint}, time.Now()
	term.CreateTopic("orders", 2)
	var lines string
	for _, hours := range []int{5, 3, 1} {
		lines += fmt.Sprintf(`{"partition":0,"timestamp":%d,"value":"%d"}`+"\n", now.Add(-time.Duration(hours)*time.Hour).UnixMilli(), hours)
	}
	term.typing(lines).succeeds("produce orders --json")
	b.MakeCold("orders")

	term.prints("consume orders -e --from -2h", "1\n")
	term.prints("consume orders -e --from=-4h", "3\n1\n")
	term.prints("consume orders -e --from -1m", "")
	shown, _, _ := strings.Cut(term.succeeds("consume orders -n 1 --from -4h --show-timestamps"), "\t")
	term.prints("consume orders -e --from "+shown, "3\n1\n")
}

func TestCLIReportsInJSONAndCompletesNames(t *testing.T) {
	term, _ := groupTerminal(t)
	term.printsJSON("topic list", `{"topics":[]}`)
	term.printsJSON("group list", `{"groups":[]}`)
	const orders = `{"topic":"orders","partitions":2,"replication_factor":1,"tiering":"on","compacted":false,` +
		`"retention_ms":86400000,"retention_bytes":-1,"local_retention_ms":3600000,"local_retention_bytes":-1}`
	term.printsJSON("topic create orders -p 2 --retention 1d --local-retention 1h", orders)
	term.printsJSON("topic list", `{"topics":[`+orders+`]}`)

	term.typing("a\nb\nc\n").succeeds("produce orders -p 0")
	term.succeeds("topic describe orders --json", `"key": "retention.ms",\s+"value": "86400000",\s+"set_by": "topic"`,
		`"partition": 0,\s+"leader": 1,[^}]+"log_start": 0,\s+"high_watermark": 3\s`, `"problems": \[\]`)
	term.printsJSON("group reset billing -t orders -p 0 --to 1",
		`{"group":"billing","dry_run":false,"partitions":[{"topic":"orders","partition":0,"from":null,"to":1,"lag":2}]}`)
	const billing = `{"group":"billing","protocol":"classic","state":"Empty","member_count":0,"lag":2,"topics":["orders"]`
	term.printsJSON("group list", `{"groups":[`+billing+`}]}`)
	term.printsJSON("group describe billing", billing+`,"assignor":"","coordinator":1,"partitions":[`+
		`{"topic":"orders","partition":0,"committed":1,"high_watermark":3,"lag":2,"member":null}],"members":[]}`)
	term.printsJSON("cluster rebalance --dry-run", `{"dry_run":true,"moves":[]}`)

	term.CreateTopic("other", 1)
	term.succeeds("group reset bill$(x) -t orders --to start")
	for line, want := range map[string]string{
		"consume -b @ ":                      "orders other",
		"consume -b @ orders ":               "",
		"topic delete -b @ orders o":         "other",
		"tier status -b @ ot":                "other",
		"group describe -b @ ":               "billing",
		"consume orders -b @ -g b":           "billing",
		"consume orders -b @ -p ":            "0 1",
		"group reset g -b @ -t other -p ":    "0",
		"cluster rebalance -b @ -t other,or": "other,orders",
		"cluster drain -b @ ":                "1",
		"consume -b " + silentAddr(t) + " ":  "",
	} {
		printed := strings.Fields(harness.Output(t, harness.Firn(t, strings.Split("__complete "+strings.Replace(line, "@", term.Addr, 1), " ")...)))
		if got := strings.Join(printed[:len(printed)-1], " "); got != want { // the last word is for the shell
			t.Errorf("%q completes to %q, want %q", line, got, want)
		}
	}
}
