package differential

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// A node is a message, or a part of one, in a form that can be compared and
// printed. It has a value or parts. A list's items are parts of the list's owner,
// named for what they are about, as in "Topics[orders]": their order is free.
type node struct {
	value string
	parts map[string]*node
}

const (
	absent = "absent"
	closed = "closed" // the connection, in place of an answer
	null   = "null"
	noErr  = "NONE"
)

// identities are the fields that say what an item of a list is about.
var identities = []string{
	"Topic", "TopicID", "Partition", "ResourceType", "ResourceName", "Name", "Type", "Group", "Key", "MemberID", "NodeID", "Dir", "ApiKey", "RelativeOffset",
	"TransactionalID", "ProducerID", "FirstOffset",
}

// ordered are the lists whose order has a meaning.
var ordered = []string{"Replicas", "ConfigSynonyms", "Protocols"}

func describe(v reflect.Value, field string) *node {
	switch value := v.Interface().(type) {
	case [16]byte:
		return &node{value: strconv.Quote(idText(value))}
	case []byte:
		if field == "RecordBatches" && value != nil {
			return describeBatches(value)
		}
		return &node{value: describeBytes(value)}
	case string:
		return &node{value: describeBytes(append([]byte{}, value...))}
	case int16:
		if field == "ErrorCode" {
			return &node{value: errorName(value)}
		}
	}
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			return &node{value: null}
		}
		return describe(v.Elem(), field)
	case reflect.Struct:
		return describeStruct(v)
	case reflect.Slice:
		return describeValues(v, field)
	default:
		return &node{value: fmt.Sprint(v.Interface())}
	}
}

func describeStruct(v reflect.Value) *node {
	n := &node{parts: map[string]*node{}}
	for f, value := range v.Fields() {
		switch {
		case f.Name == "Version":
		case f.Name == "UnknownTags":
			tags := value.Interface().(kmsg.Tags)
			tags.Each(func(tag uint32, data []byte) { n.parts[fmt.Sprint("Tag", tag)] = &node{value: describeBytes(data)} })
		case f.Type.Kind() == reflect.Slice && f.Type.Elem().Kind() == reflect.Struct:
			n.addItems(f.Name, value)
		default:
			n.parts[f.Name] = describe(value, f.Name)
		}
	}
	return n
}

func (n *node) addItems(field string, list reflect.Value) {
	if !list.IsNil() && list.Len() == 0 { // which only a list that can be null decodes to
		n.parts[field] = &node{value: "[]"}
	}
	for i := range list.Len() {
		item := describe(list.Index(i), field)
		name := fmt.Sprintf("%s[%s]", field, item.identity())
		if slices.Contains(ordered, field) {
			name = fmt.Sprintf("%s[%d]", field, i)
		}
		for n.parts[name] != nil {
			name += "'"
		}
		n.parts[name] = item
	}
}

func (n *node) identity() string {
	var words []string
	for _, field := range identities {
		part := n.parts[field]
		if part == nil || part.value == `""` || part.value == null || field == "TopicID" && len(words) > 0 {
			continue
		}
		words = append(words, strings.Trim(part.value, `"`))
		if field == "Key" || field == "Group" || field == "TransactionalID" {
			break
		}
	}
	return strings.Join(words, " ")
}

func describeValues(list reflect.Value, field string) *node {
	if list.IsNil() {
		return &node{value: null}
	}
	var values []string
	for i := range list.Len() {
		values = append(values, describe(list.Index(i), field).value)
	}
	if !slices.Contains(ordered, field) {
		slices.Sort(values)
	}
	return &node{value: fmt.Sprint(values)}
}

func describeBytes(data []byte) string {
	switch {
	case data == nil:
		return null
	case len(data) > 60:
		return fmt.Sprintf("%d bytes %.6x", len(data), sha256.Sum256(data))
	default:
		return strconv.Quote(string(data))
	}
}

// describeBatches gives the whole batches of a fetch, with their records
// decompressed. Kafka may end with part of one, which clients drop.
func describeBatches(data []byte) *node {
	n := &node{parts: map[string]*node{}}
	batches, _ := harness.SplitBatches(data)
	for _, b := range batches {
		sound := uint32(b.CRC) == checksum(b.Bytes)
		records, err := kgo.DefaultDecompressor().Decompress(b.Records, kgo.CompressionCodecType(b.Attributes&codecBits))
		b.Records, b.Length, b.CRC = records, 0, 0
		if b.Attributes&logAppendTimeBit != 0 && isClock(b.MaxTimestamp) {
			b.MaxTimestamp = 0
		}
		if b.Attributes&controlBit != 0 && isClock(b.MaxTimestamp) && b.FirstTimestamp == b.MaxTimestamp {
			b.FirstTimestamp, b.MaxTimestamp = 0, 0
		}
		batch := describe(reflect.ValueOf(b.RecordBatch), "")
		batch.parts["CRC"].value = fmt.Sprint(sound && err == nil)
		n.parts[fmt.Sprintf("Batch[%d]", b.FirstOffset)] = batch
	}
	return n
}

func checksum(batch []byte) uint32 {
	return crc32.Checksum(batch[21:], crc32.MakeTable(crc32.Castagnoli))
}

func errorName(code int16) string {
	switch err := kerr.TypedErrorForCode(code); {
	case code == 0:
		return noErr
	case err.Code != code:
		return fmt.Sprint("ERROR_", code)
	default:
		return err.Message
	}
}

// A topic id as text, without the zeros that pad a label.
func idText(id [16]byte) string { return string(bytes.TrimRight(id[:], "\x00")) }

func textID(text string) (id [16]byte) {
	copy(id[:], text)
	return id
}

func (n *node) String() string {
	if n == nil {
		return absent
	}
	if n.parts == nil {
		return n.value
	}
	var words []string
	for _, name := range slices.Sorted(maps.Keys(n.parts)) {
		words = append(words, name+":"+n.parts[name].String())
	}
	return "{" + strings.Join(words, " ") + "}"
}

// walk visits n and all that is under it, each with its path.
func (n *node) walk(path string, visit func(path string, n *node)) {
	visit(path, n)
	for name, part := range n.parts {
		part.walk(path+"."+name, visit)
	}
}

// outcomes counts the error codes of an answer that are errors, and those of its
// items that are none.
func (n *node) outcomes() (failures, successes int) {
	n.walk("", func(path string, part *node) {
		switch {
		case part.value == closed, strings.HasSuffix(path, ".ErrorCode") && part.value != noErr:
			failures++
		case strings.HasSuffix(path, "].ErrorCode"):
			successes++
		}
	})
	return failures, successes
}

// A mismatch is a part in which two answers differ.
type mismatch struct{ path, firn, kafka string }

// mismatches lists where two nodes differ. Under a differing error code it looks
// no further, since the rest follows from that.
func mismatches(path string, firn, kafka *node) (found []mismatch) {
	if firn == nil || kafka == nil || firn.parts == nil || kafka.parts == nil {
		if firn.String() != kafka.String() {
			found = append(found, mismatch{path, firn.String(), kafka.String()})
		}
		return found
	}
	if codes := mismatches(path+".ErrorCode", firn.parts["ErrorCode"], kafka.parts["ErrorCode"]); codes != nil {
		return codes
	}
	names := maps.Clone(firn.parts)
	maps.Copy(names, kafka.parts)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		found = append(found, mismatches(path+"."+name, firn.parts[name], kafka.parts[name])...)
	}
	return found
}
