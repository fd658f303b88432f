package differential

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"reflect"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// aliases give one side's own values the labels by which the test knows them on
// both: ids of topics, members, producers and fetch sessions, ports and paths. A wrong value
// has no label, or another's, so it still shows as a difference.
type aliases struct {
	labels, values map[alias]string
	issued         map[string]int // labels, by stem
}

// An alias is a label or a value, with its kind.
type alias struct{ kind, text string }

// The kinds of alias.
const (
	aText     = "text"
	aTopicID  = "TopicID"
	aPort     = "Port"
	aSession  = "SessionID"
	aProducer = "ProducerID"
)

const (
	// producerStem begins the labels of producer ids, far above those that brokers give.
	producerStem = "900000"
	// unissued is a producer id that is neither a broker's nor a label.
	unissued = 7_777_777
)

func newAliases() aliases {
	return aliases{labels: map[alias]string{}, values: map[alias]string{}, issued: map[string]int{}}
}

func (a aliases) learn(kind, value, label string) {
	a.labels[alias{kind, value}], a.values[alias{kind, label}] = label, value
}

// learnNext labels a value, if it is new, by the order in which it came.
func (a aliases) learnNext(kind, value, stem string) {
	if _, known := a.labels[alias{kind, value}]; !known {
		a.issued[kind+stem]++
		a.learn(kind, value, fmt.Sprint(stem, a.issued[kind+stem]))
	}
}

func (s *side) addBroker(id int32, addr, logDir string) {
	s.addrs[id] = addr
	s.learn(aPort, fmt.Sprint(netip.MustParseAddrPort(addr).Port()), fmt.Sprint(9090+id))
	s.learn(aText, logDir, logDirOf(id))
}

func logDirOf(broker int32) string { return fmt.Sprint("/logs/", broker) }

// The forms of the member ids that coordinators make up.
var (
	classicMemberID  = regexp.MustCompile(`^(.*-)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	consumerMemberID = regexp.MustCompile(`^[\w-]{22}$`)
)

// localize puts a request into the side's own terms.
func (a aliases) localize(req kmsg.Request) {
	substitute(reflect.ValueOf(req), "", func(kind, _, label string) (string, bool) {
		value, ok := a.values[alias{kind, label}]
		return value, ok
	})
}

// generalize puts an answer into the test's terms.
func (a aliases) generalize(resp kmsg.Response) {
	if given, ok := resp.(*kmsg.InitProducerIDResponse); ok && given.ProducerID >= 0 {
		a.learnNext(aProducer, fmt.Sprint(given.ProducerID), producerStem)
	}
	substitute(reflect.ValueOf(resp), "", func(kind, field, value string) (string, bool) {
		switch {
		case kind == aSession && value != "0":
			a.learnNext(kind, value, "")
		case field != "MemberID" && field != "LeaderID":
		case classicMemberID.MatchString(value):
			a.learnNext(kind, value, classicMemberID.FindStringSubmatch(value)[1])
		case consumerMemberID.MatchString(value):
			a.learnNext(kind, value, "generated-")
		}
		label, ok := a.labels[alias{kind, value}]
		return label, ok
	})
}

// substitute offers swap each value under v that may have an alias.
func substitute(v reflect.Value, field string, swap func(kind, field, text string) (string, bool)) {
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			substitute(v.Elem(), field, swap)
		}
	case reflect.Struct:
		for f, value := range v.Fields() {
			if f.IsExported() {
				substitute(value, f.Name, swap)
			}
		}
	case reflect.Slice:
		if field == "Records" || field == "RecordBatches" {
			substituteProducers(v.Bytes(), swap)
		}
		for i := 0; i < v.Len() && v.Type().Elem().Kind() != reflect.Uint8; i++ {
			substitute(v.Index(i), field, swap)
		}
	case reflect.String:
		if text, ok := swap(aText, field, v.String()); ok {
			v.SetString(text)
		}
	case reflect.Array:
		if text, ok := swap(aTopicID, field, idText(v.Interface().([16]byte))); ok {
			v.Set(reflect.ValueOf(textID(text)))
		}
	case reflect.Int32, reflect.Int64:
		if text, ok := swap(strings.TrimSuffix(field, "Filters"), field, fmt.Sprint(v.Int())); ok {
			var n int64
			_, _ = fmt.Sscan(text, &n) // it was printed from a number
			v.SetInt(n)
		}
	}
}

// substituteProducers changes the batches in place. A bad checksum stays bad.
func substituteProducers(data []byte, swap func(kind, field, text string) (string, bool)) {
	batches, _ := harness.SplitBatches(data)
	for _, b := range batches {
		if text, ok := swap(aProducer, "", fmt.Sprint(b.ProducerID)); ok {
			damage := uint32(b.CRC) ^ checksum(b.Bytes)
			binary.BigEndian.PutUint64(b.Bytes[43:], uint64(number(text)))
			binary.BigEndian.PutUint32(b.Bytes[17:], checksum(b.Bytes)^damage)
		}
	}
}
