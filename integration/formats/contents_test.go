package formats

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

// contents is what clients sent and were told in answer. No record in it was read
// back from a broker. Every fixture has one as JSON, so a field may be added, but
// none may change its name or meaning.
type contents struct {
	ClusterID string
	// BrokerSettings are by broker id, and under "" those of all.
	BrokerSettings map[string]harness.Settings
	Topics         map[string]*topic
	DeletedTopics  []string
	Groups         map[string]*group
	Transactions   map[string]*transaction // by transactional id
	Access         *access                 `json:",omitempty"`
}

type topic struct {
	ID       string
	Settings harness.Settings
	// Cold is set if no broker needs its directories: the bucket has all there is to know.
	Cold       bool `json:",omitempty"`
	Partitions []*partition
}

func (t *topic) tiered() bool {
	asked := t.Settings["remote.storage.enable"]
	return asked == "true" || asked == "" && !t.compacted()
}

func (t *topic) compacted() bool { return t.Settings["cleanup.policy"] == "compact" }

type partition struct {
	Replicas   []int32
	Start, End int64
	EpochEnds  map[int32]int64 // of the leader epochs that wrote
	// Records are in order, as line gives them, and have those of every transaction.
	Records []string
	Aborted []int64 `json:",omitempty"`
	// Resendable are batches of one record that their producers may send again.
	Resendable []sent `json:",omitempty"`
}

type sent struct {
	ProducerID int64
	Epoch      int16
	Sequence   int32
	Offset     int64
}

type group struct {
	Settings harness.Settings     `json:",omitempty"`
	Member   *member              `json:",omitempty"`
	Offsets  map[string]committed // by "<topic> <partition>"
	// Saved is set if the bucket has those offsets too.
	Saved bool `json:",omitempty"`
}

type member struct {
	Protocol   string // "classic" or "consumer"
	ID         string
	Generation int32 // or the member's epoch
	Assigned   map[string][]int32
}

type committed struct {
	Offset      int64
	LeaderEpoch int32
	Metadata    string
}

// A transaction is the latest of its transactional id.
type transaction struct {
	Flow       harness.Flow
	State      string
	ProducerID int64
	Epoch      int16
	// Renewed is set if the producer has asked for Epoch, and may ask again.
	Renewed bool `json:",omitempty"`
	// While it is open, it has these records in partition 0 of Topic, and holds this
	// offset there for the group that has its name.
	Topic   string     `json:",omitempty"`
	Offsets []int64    `json:",omitempty"`
	Pending *committed `json:",omitempty"`
}

// The codecs, by the number that a batch has for them.
var codecs = []struct {
	name string
	kgo.CompressionCodec
}{
	{"none", kgo.NoCompression()},
	{"gzip", kgo.GzipCompression()},
	{"snappy", kgo.SnappyCompression()},
	{"lz4", kgo.Lz4Compression()},
	{"zstd", kgo.ZstdCompression()},
}

// line gives a record as "<offset> <time> <key> <value>" and the rest by name.
func line(r *kgo.Record, leaderEpoch int32, codec uint8) string {
	quote := func(b []byte) string {
		switch {
		case b == nil:
			return "null"
		case len(b) > 20:
			return fmt.Sprintf("%d-bytes-crc32c-%08x", len(b), crc32c(b))
		}
		return "'" + string(b) + "'"
	}
	text := fmt.Sprintf("%d %d %s %s epoch=%d codec=%s producer=%d",
		r.Offset, r.Timestamp.UnixMilli(), quote(r.Key), quote(r.Value), leaderEpoch, codecs[codec].name, r.ProducerID)
	for _, h := range r.Headers {
		text += fmt.Sprintf(" %s:%s", h.Key, quote(h.Value))
	}
	return text
}

func offsetOf(line string) int64 { return numberIn(line, 0) }
func timeOf(line string) int64   { return numberIn(line, 1) }

func numberIn(line string, field int) int64 {
	n, _ := strconv.ParseInt(strings.Fields(line)[field], 10, 64) // line wrote it
	return n
}

func readJSON[T *contents | *etcdContents](t *testing.T, path string, v T) T {
	t.Helper()
	f, err := os.Open(path)
	harness.Check(t, err)
	defer f.Close()
	decoder := json.NewDecoder(f)
	decoder.DisallowUnknownFields() // or a renamed field would go unchecked
	harness.Check(t, decoder.Decode(v))
	return v
}

func writeJSON[T *contents | *etcdContents](t *testing.T, path string, v T) {
	t.Helper()
	data, err := json.MarshalIndent(v, "", "\t")
	harness.Check(t, err)
	harness.Check(t, os.WriteFile(path, append(data, '\n'), 0o644))
}
