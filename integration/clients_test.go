package integration

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

// codecs is in the order of their numbers in a batch's attributes. Each names a
// topic that is written in that codec.
var codecs = []string{"none", "gzip", "snappy", "lz4", "zstd"}

var franzCodecs = []kgo.CompressionCodec{
	kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
}

type message struct{ key, value string }

// A script holds, by codec, the rounds of messages to write. A client has each
// round acknowledged before it begins the next, and batches it as it likes.
type script map[string][][]message

// client drives one Kafka client with its default settings, but for the codec.
type client interface {
	produce(t *testing.T, e *harness.Endpoint, s script)
	// consume reads every codec's topic from offset 0, and returns lines of
	// topic, offset, key and value, split by tabs.
	consume(t *testing.T, e *harness.Endpoint) string
}

func TestClientFranzGoReadsEveryCodecBackFromTheBucket(t *testing.T) {
	testRoundTrip(t, franzGo{})
}

func TestClientKcatReadsEveryCodecBackFromTheBucket(t *testing.T) {
	harness.Tool(t, "kcat")
	testRoundTrip(t, kcat{})
}

func TestClientJavaReadsEveryCodecBackFromTheBucket(t *testing.T) {
	harness.Java(t)
	testRoundTrip(t, java{})
}

func testRoundTrip(t *testing.T, c client) {
	t.Parallel()
	// The short form has a client fill 50 segments in all, the full form in each codec.
	segments := harness.Size(10, 50)
	s := newScript(segments, harness.Size(10, 300))
	harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
		b := harness.StartBroker(t, bucket.Settings())
		for _, topic := range codecs {
			b.CreateTopic(topic, 1, harness.SegmentPerBatch(), harness.EvictAtOnce())
		}
		c.produce(t, &b.Endpoint, s)

		for codec, topic := range codecs {
			b.MakeCold(topic)
			objects := bucket.Segments(topic, 0)
			if len(objects) < segments {
				t.Errorf("%s has %d segments in the bucket, want %d or more", topic, len(objects), segments)
			}
			for _, key := range objects {
				for _, batch := range batchesOf(t, bucket.Get(key)) {
					if stored := int(batch.Attributes & 7); stored != codec {
						t.Fatalf("the batch at offset %d of %s has codec %d", batch.FirstOffset, key, stored)
					}
				}
			}
		}
		s.compare(t, c.consume(t, &b.Endpoint))
	})
}

func newScript(rounds, messages int) script {
	random := rand.New(rand.NewPCG(1, 1))
	s := script{}
	for _, codec := range codecs {
		s[codec] = make([][]message, rounds)
		for i := range rounds * messages {
			m := message{fmt.Sprint(codec, "-", i), string(harness.Text(random, 500+random.IntN(1000)))}
			s[codec][i/messages] = append(s[codec][i/messages], m)
		}
	}
	return s
}

// compare fails the test unless a consumer's output is the script, in order.
func (s script) compare(t *testing.T, output string) {
	t.Helper()
	read := map[string][]string{}
	for line := range strings.Lines(output) {
		topic, rest, _ := strings.Cut(line, "\t")
		read[topic] = append(read[topic], rest)
	}
	for topic, rounds := range s {
		lines, offset := read[topic], 0
		for _, round := range rounds {
			for _, m := range round {
				if offset == len(lines) {
					t.Fatalf("%s ends after %d records", topic, offset)
				}
				if want := fmt.Sprintf("%d\t%s\t%s\n", offset, m.key, m.value); lines[offset] != want {
					t.Fatalf("%s has\n%swant\n%s", topic, lines[offset], want)
				}
				offset++
			}
		}
		if len(lines) > offset {
			t.Fatalf("%s has %d records, want %d", topic, len(lines), offset)
		}
	}
}

// batchesOf splits a segment, which must hold nothing but whole batches.
func batchesOf(t *testing.T, segment []byte) []harness.Batch {
	t.Helper()
	batches, rest := harness.SplitBatches(segment)
	if len(rest) > 0 {
		t.Fatalf("%d bytes follow the %d whole batches of a segment", len(rest), len(batches))
	}
	return batches
}

type franzGo struct{}

func (franzGo) produce(t *testing.T, e *harness.Endpoint, s script) {
	for codec, topic := range codecs {
		producer, err := kgo.NewClient(kgo.SeedBrokers(e.Addr), kgo.ProducerBatchCompression(franzCodecs[codec]))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(producer.Close)
		for _, round := range s[topic] {
			var records []*kgo.Record
			for _, m := range round {
				records = append(records, &kgo.Record{Topic: topic, Key: []byte(m.key), Value: []byte(m.value)})
			}
			if err := producer.ProduceSync(harness.Context(t), records...).FirstErr(); err != nil {
				t.Fatalf("produce to %s: %v", topic, err)
			}
		}
	}
}

func (franzGo) consume(_ *testing.T, e *harness.Endpoint) string {
	var output strings.Builder
	for _, topic := range codecs {
		e.Scan(topic, harness.Offsets{0: 0}, func(r *kgo.Record) {
			fmt.Fprintf(&output, "%s\t%d\t%s\t%s\n", r.Topic, r.Offset, r.Key, r.Value)
		})
	}
	return output.String()
}

type kcat struct{}

func (kcat) produce(_ *testing.T, e *harness.Endpoint, s script) {
	for topic, rounds := range s {
		for _, round := range rounds {
			var input strings.Builder
			for _, m := range round {
				fmt.Fprintf(&input, "%s\t%s\n", m.key, m.value)
			}
			e.Kcat(input.String(), "-P", "-t", topic, "-K", `\t`, "-z", topic)
		}
	}
}

func (kcat) consume(_ *testing.T, e *harness.Endpoint) string {
	var output strings.Builder
	for _, topic := range codecs {
		output.WriteString(e.Kcat("", "-C", "-t", topic, "-o", "0", "-e", "-f", `%t\t%o\t%k\t%s\n`,
			"-X", "check.crcs=true", "-X", "auto.offset.reset=error"))
	}
	return output.String()
}

type java struct{}

func (java) produce(t *testing.T, e *harness.Endpoint, s script) {
	var input strings.Builder
	for topic, rounds := range s {
		for _, round := range rounds {
			for _, m := range round {
				fmt.Fprintf(&input, "%s\t%s\t%s\n", topic, m.key, m.value)
			}
			input.WriteString("\n")
		}
	}
	cmd := harness.Java(t, "testdata/Client.java", "produce", e.Addr)
	cmd.Stdin = strings.NewReader(input.String())
	harness.Output(t, cmd)
}

func (java) consume(t *testing.T, e *harness.Endpoint) string {
	return harness.Output(t, harness.Java(t, append([]string{"testdata/Client.java", "consume", e.Addr}, codecs...)...))
}
