package cli

import (
	"bufio"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"
)

func TestARecordSurvivesJSONAndIsHarmlessOnATerminal(t *testing.T) {
	present := rapid.OneOf(
		rapid.Just([]byte{}),
		rapid.SliceOfN(rapid.Byte(), 1, 40),
		rapid.Map(rapid.String(), func(s string) []byte { return []byte(s) }),
	)
	field := rapid.OneOf(present, rapid.Just[[]byte](nil))
	rapid.Check(t, func(t *rapid.T) {
		sent := &kgo.Record{
			Key: field.Draw(t, "key"), Value: field.Draw(t, "value"), Partition: rapid.Int32Min(0).Draw(t, "partition"),
			Timestamp: time.UnixMilli(rapid.Int64Range(-1, maxTimestamp).Draw(t, "timestamp")),
		}
		for range rapid.IntRange(0, 200).Draw(t, "headers") {
			sent.Headers = append(sent.Headers, kgo.RecordHeader{Key: string(present.Draw(t, "name")), Value: field.Draw(t, "header")})
		}
		var out strings.Builder
		p := recordPrinter{out: bufio.NewWriter(&out), json: true}
		p.print(sent)
		_ = p.out.Flush()

		line := strings.TrimSuffix(out.String(), "\n")
		if size := len(sent.Key) + len(sent.Value) + headerBytes(sent.Headers); printable(line) != line || len(line) > jsonExpansion*size+jsonFraming {
			t.Fatalf("a record of %d bytes became %q", size, line)
		}
		if got, err := recordFromJSON([]byte(line)); err != nil || !reflect.DeepEqual(got, sent) {
			t.Fatalf("%s was read as %+v, %v", line, got, err)
		}
	})
}

func TestJSONThatIsNoRecordIsRefused(t *testing.T) {
	for line, reason := range map[string]string{
		`paid`:                                  "invalid character",
		`"paid"`:                                "unexpected string",
		`null`:                                  `no "value"`,
		`{"key":"a"}`:                           `no "value"`,
		`{"id":7,"value":""}`:                   `unknown field "id"`,
		`{"value":""}{"value":""}`:              "something follows",
		`{"value":7}`:                           "must be a string",
		`{"value":{}}`:                          "must be a string",
		`{"value":{"base64":"!"}}`:              "valid base64",
		"{\"value\":\"\xff\"}":                  "not UTF-8",
		`{"value":"","partition":-1}`:           "numbered from 0",
		`{"value":"","timestamp":"2026-03-01"}`: "unexpected string in timestamp",
		`{"value":"","timestamp":1772353800000000}`: "not in milliseconds",
		`{"value":"","headers":{"a":"b"}}`:          "unexpected object in headers",
		`{"value":"","headers":[{"value":"b"}]}`:    `header has no "key"`,
	} {
		if r, err := recordFromJSON([]byte(line)); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("%s was read as %+v, %v; want %q", line, r, err, reason)
		}
	}
}

func TestHalfASurrogatePairIsRefused(t *testing.T) {
	for text, sound := range map[string]bool{`\ud800x`: false, `\uDCFF`: false, `\\\udcff`: false, `\ufffd\uD83D\ude00`: true, `\ufffd\\ud800`: true} {
		if _, err := recordFromJSON([]byte(`{"value":"` + text + `"}`)); (err == nil) != sound {
			t.Errorf("%s: got the error %v", text, err)
		}
	}
}
