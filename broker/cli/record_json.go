package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
)

// recordJSON is a line that consume --json prints and produce --json reads.
type recordJSON struct {
	Topic     string       `json:"topic"`
	Partition *int32       `json:"partition"`
	Offset    int64        `json:"offset"`
	Timestamp *int64       `json:"timestamp"` // milliseconds since 1970; -1: none
	Key       octets       `json:"key"`
	Value     octets       `json:"value"`
	Headers   []headerJSON `json:"headers"` // a key may repeat
}

type headerJSON struct {
	Key   octets `json:"key"`
	Value octets `json:"value"`
}

const (
	// jsonExpansion bounds the bytes of JSON for each of a record. Empty headers take the most.
	jsonExpansion = 16
	// jsonFraming is room for the fields' names, the topic and the numbers.
	jsonFraming = 1024
	// maxTimestamp, in 2262, is as far as the Kafka client counts.
	maxTimestamp = math.MaxInt64 / int64(time.Millisecond)
)

func recordToJSON(r *kgo.Record) recordJSON {
	headers := make([]headerJSON, len(r.Headers))
	for i, h := range r.Headers {
		headers[i] = headerJSON{octets{data: []byte(h.Key)}, octets{data: h.Value}}
	}
	return recordJSON{r.Topic, &r.Partition, r.Offset, new(r.Timestamp.UnixMilli()), octets{data: r.Key}, octets{data: r.Value}, headers}
}

// recordFromJSON gives a record that names no partition the partition -1.
func recordFromJSON(line []byte) (*kgo.Record, error) {
	if !utf8.Valid(line) { // the decoder would change the bytes in silence
		return nil, errors.New(`it is not UTF-8; write other bytes as {"base64": "..."}`)
	}
	var j recordJSON
	switch err := decodeStrictly(line, &j); {
	case err != nil:
		return nil, err
	case !j.Value.given: // or else a mistake would delete a key of a compacted topic
		return nil, errors.New(`it has no "value"; a tombstone's is null`)
	case j.Partition != nil && *j.Partition < 0:
		return nil, errors.New("partitions are numbered from 0")
	case j.Timestamp != nil && (*j.Timestamp < -1 || *j.Timestamp > maxTimestamp):
		return nil, fmt.Errorf("the timestamp %d is not in milliseconds since 1970", *j.Timestamp)
	}
	r := &kgo.Record{Key: j.Key.data, Value: j.Value.data, Partition: -1}
	if j.Partition != nil {
		r.Partition = *j.Partition
	}
	if j.Timestamp != nil {
		r.Timestamp = time.UnixMilli(*j.Timestamp)
	}
	for _, h := range j.Headers {
		if h.Key.data == nil {
			return nil, errors.New(`a header has no "key"`)
		}
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: string(h.Key.data), Value: h.Value.data})
	}
	return r, nil
}

// decodeStrictly refuses unknown fields and a second value.
func decodeStrictly[Object any](text []byte, into *Object) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return errors.New(strings.TrimSuffix("unexpected "+mistyped.Value+" in "+mistyped.Field, " in "))
	}
	if err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "json: "))
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("something follows the object")
	}
	return nil
}

// octets are a key or a value. In JSON they are null, a string if they are
// UTF-8, and otherwise {"base64": "..."}.
type octets struct {
	data  []byte // nil: null, which Kafka tells from empty
	given bool   // by the JSON that was read
}

type base64JSON struct {
	Base64 []byte `json:"base64"`
}

func (o octets) MarshalJSON() ([]byte, error) {
	switch {
	case o.data == nil:
		return []byte("null"), nil
	case !utf8.Valid(o.data):
		return json.Marshal(base64JSON{o.data})
	}
	var text bytes.Buffer
	err := terminalSafeEncoder(&text).Encode(string(o.data))
	return text.Bytes(), err
}

// The decoder would turn a surrogate that lacks its other half into U+FFFD, in silence.
var (
	soundEscapes = regexp.MustCompile(`(?i)\\\\|\\ud[89ab]..\\ud[c-f]..`)
	surrogate    = regexp.MustCompile(`(?i)\\ud[89a-f]`)
)

func (o *octets) UnmarshalJSON(value []byte) error {
	*o = octets{given: true}
	var text string
	var binary base64JSON
	switch {
	case string(value) == "null":
	case json.Unmarshal(value, &text) == nil:
		if strings.ContainsRune(text, utf8.RuneError) && surrogate.Match(soundEscapes.ReplaceAll(value, nil)) {
			return errors.New(`a string holds half of a surrogate pair; write what is not UTF-8 as {"base64": "..."}`)
		}
		o.data = []byte(text)
	case decodeStrictly(value, &binary) == nil && binary.Base64 != nil:
		o.data = binary.Base64
	default:
		return errors.New(`a key or a value must be a string, null, or {"base64": "..."} with valid base64`)
	}
	return nil
}
