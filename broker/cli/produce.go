package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/status"
)

const (
	// batchOverhead covers a batch's header and the framing of one record.
	batchOverhead = 96
	// The client takes no smaller batch limit than minBatch, and a batch of
	// maxBatch still fits the largest request that a broker takes by default.
	minBatch = 512
	maxBatch = 96 << 20
	// defaultBatch is Kafka's default for max.message.bytes.
	defaultBatch = 1<<20 + 12
	// maxBuffered bounds the bytes read ahead of the broker's acknowledgements.
	maxBuffered = 32 << 20
)

type producer struct {
	partition int32  // -1: the line's, or by key, or in turn
	key       []byte // nil: none
	separator []byte // nil: lines hold no key
	headers   []kgo.RecordHeader
	json      bool
	acks      kgo.Acks

	topic kadm.TopicDetail
	tally throughput // of what is acknowledged; done and total are bytes of input
}

func produceCommand() *cobra.Command {
	p := producer{partition: -1, acks: kgo.AllISRAcks()}
	cmd := &cobra.Command{
		Use:   "produce TOPIC",
		Short: "Send each line of standard input as a record",
		Long: `Send each line of standard input as a record, without its line ending. A topic
that does not exist is created, if the broker's auto.create.topics.enable allows.

A record goes to --partition if that is given, else to the partition that the
Java client picks for its key, else in turn to each partition that has a leader.
The command stops at the first line that cannot be sent, and succeeds only if
all were.

With --json each line is an object as 'firn consume --json' prints it. Its key,
value, headers, timestamp and partition are kept; only the value is required.`,
		Example: `  firn produce orders < orders.jsonl
  echo 'alice:paid' | firn produce orders --key-separator :
  echo paid | firn produce orders --key alice --header source=till
  firn consume orders --until-end --json | firn produce orders-copy --json`,
		Args: oneTopic,
		PreRunE: func(*cobra.Command, []string) error {
			if p.key != nil && p.separator != nil {
				return usagef("give either --key or --key-separator")
			}
			if p.json && (p.key != nil || p.separator != nil) {
				return usagef("with --json each line holds its key, so it takes no --key or --key-separator")
			}
			return nil
		},
	}
	cmd.Flags().FuncP("partition", "p", "send every record to the partition with this `number`", func(text string) (err error) {
		p.partition, err = parsePartition(text)
		return err
	})
	cmd.Flags().FuncP("key", "k", "give every record this `key`", func(text string) error {
		p.key = []byte(text)
		return nil
	})
	cmd.Flags().Func("key-separator", "take a line's key from before the first `text` in it (\\t is a tab)", p.setSeparator)
	cmd.Flags().FuncP("header", "H", "give every record this header, as `key=value` (repeatable)", p.addHeader)
	cmd.Flags().BoolVar(&p.json, "json", false, "read each line as a JSON object, as 'firn consume --json' prints it")
	cmd.Flags().Func("acks", "the `replicas` that must have a record: 0, 1 or all (default all)", p.setAcks)
	return streaming(cmd, p.run)
}

func (p *producer) setSeparator(text string) error {
	if text == "" {
		return errors.New("it cannot be empty")
	}
	p.separator = []byte(unescapeSeparator(text))
	return nil
}

func (p *producer) addHeader(pair string) error {
	key, value, ok := strings.Cut(pair, "=")
	if !ok || key == "" {
		return errors.New("write key=value, as in source=till")
	}
	p.headers = append(p.headers, kgo.RecordHeader{Key: key, Value: []byte(value)})
	return nil
}

func (p *producer) setAcks(text string) error {
	switch strings.ToLower(text) {
	case "0":
		p.acks = kgo.NoAck()
	case "1":
		p.acks = kgo.LeaderAck()
	case "all", "-1":
		p.acks = kgo.AllISRAcks()
	default:
		return errors.New("write 0, 1 or all")
	}
	return nil
}

func (p *producer) run(ctx context.Context, c *client, args []string) error {
	topic := args[0]
	s, err := p.inspect(ctx, c, topic)
	if err != nil {
		return err
	}
	batchLimit, remedy := s.batchLimit()
	door := watchDoor()
	kafka, err := c.open(append(p.options(c, topic, batchLimit), kgo.WithHooks(door))...)
	if err != nil {
		return err
	}
	defer kafka.Close()

	stop := p.accompany(c)
	room := max(0, batchLimit-batchOverhead-len(p.key)-headerBytes(p.headers))
	read, err := p.send(ctx, kafka, door, &lines{in: c.in, limit: room, remedy: remedy, json: p.json}, c.timeout)
	stop()
	stored := p.tally.records.Load()
	outcome := "acknowledged"
	if p.acks == kgo.NoAck() {
		outcome = "sent"
	}
	if errors.Is(err, kgo.ErrRecordTimeout) || kerr.IsRetriable(err) {
		err = fmt.Errorf("%w\n%s", err, whyUnacknowledged(ctx, c, topic, s))
	}
	if denied(err) { // without Write, the first refusal is of a producer id, and names the cluster
		err = refusal("write to", topic, kerr.TopicAuthorizationFailed, "")
	}
	if errors.Is(err, kerr.RecordListTooLarge) {
		err = fmt.Errorf("%w\nThe topic's segment size has been lowered; %s", err, raiseSegmentSize)
	}
	if err != nil {
		return fmt.Errorf("%v\n%d of %s %s", c.explain(err), stored, count(read, "record"), outcome) //nolint:errorlint // explained already
	}
	fmt.Fprintf(c.log, "%s %s.\n", count(stored, "record"), outcome)
	return nil
}

// accompany prompts someone who types the input, and otherwise shows progress.
func (p *producer) accompany(c *client) (stop func()) {
	file, _ := c.in.(*os.File)
	if isTerminal(file) {
		fmt.Fprintln(c.log, "Type one record on each line, and Ctrl-D to end.")
		return func() {}
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		p.tally.total.Store(info.Size())
	}
	stop, _ = c.showProgress(p.tally.line)
	return stop
}

// whyUnacknowledged looks for the reason that the Kafka client, which retries
// in silence, does not give.
func whyUnacknowledged(ctx context.Context, c *client, name string, s settings) string {
	var topic kadm.TopicDetail
	_ = c.promptly(ctx, func(ctx context.Context) (err error) {
		topic, err = c.topic(ctx, name)
		return err
	})
	refusing := those(placements(topic, nil, int(s.number(keyMinISR))), func(p status.Placement) bool { return p.Offline() || p.UnderMinISR() })
	return cmp.Or(strings.Join(partitionProblems(refusing), "\n"), "The broker may be down, or its disk may be full; see 'firn cluster status'")
}

// inspect checks the destination before any input is consumed, and returns its
// settings, or nil if the ACLs hide them.
func (p *producer) inspect(ctx context.Context, c *client, name string) (settings, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	topic, err := c.topic(ctx, name)
	if errors.Is(err, errNoTopic) {
		topic, err = autoCreate(ctx, c, name)
	}
	if err != nil {
		return nil, err
	}
	if p.topic = topic; p.partition >= 0 {
		if err := checkPartition(topic, p.partition); err != nil {
			return nil, err
		}
	}
	s, err := c.settings(ctx, name)
	if denied(err) { // Kafka's producers need only Write
		return nil, nil
	}
	return s, err
}

const raiseSegmentSize = "raise the limit with 'firn topic alter --segment-size SIZE'"

// batchLimit returns the size of the largest batch that a topic takes, and how
// to raise it. A batch never spans two segments.
func (s settings) batchLimit() (limit int, remedy string) {
	if s == nil {
		return defaultBatch, "that is the default limit, and to learn the topic's own takes DescribeConfigs on it"
	}
	message, segment := s.number(keyMaxBatch), s.bound(keySegmentSize)
	remedy = "raise the limit with 'firn topic alter --config " + keyMaxBatch + "=BYTES'"
	if segment != unlimited && segment < message {
		remedy = fmt.Sprintf("%s, and beyond %s raise %s too", raiseSegmentSize, formatSize(message), keyMaxBatch)
	}
	return int(min(within(message, segment), maxBatch)), remedy
}

// autoCreate asks for a topic as Kafka's producers do, which makes it if the
// broker's auto.create.topics.enable allows.
func autoCreate(ctx context.Context, c *client, name string) (kadm.TopicDetail, error) {
	ask := kmsg.NewPtrMetadataRequest()
	ask.Topics, ask.AllowAutoTopicCreation = []kmsg.MetadataRequestTopic{{Topic: &name}}, true
	answer, err := ask.RequestWith(ctx, c.kafka)
	if err != nil {
		return kadm.TopicDetail{}, err
	}
	for _, t := range answer.Topics {
		if err := kerr.ErrorForCode(t.ErrorCode); err != nil && !kerr.IsRetriable(err) {
			// Metadata has only a code; a dry run of the creation has the reason.
			dry, _ := c.admin.ValidateCreateTopics(ctx, -1, -1, nil, name)
			return kadm.TopicDetail{}, autoCreateRefusal(name, err, dry[name].ErrMessage)
		}
	}
	topic, err := c.topic(ctx, name)
	if err == nil {
		fmt.Fprintf(c.log, "Created topic %s with the broker's defaults; see 'firn topic describe %[1]s'.\n", printable(name))
	}
	return topic, err
}

// autoCreateRefusal names the broker's default that is at fault, as the user
// has asked for no number.
func autoCreateRefusal(name string, code error, message string) error {
	err := refusal("create", name, code, message)
	switch {
	case errors.Is(code, kerr.InvalidReplicationFactor):
		return fmt.Errorf("%w\nLower the broker's default.replication.factor, or make the topic with 'firn topic create --replication-factor 1'", err)
	case errors.Is(code, kerr.InvalidPartitions):
		return fmt.Errorf("%w\nLower the broker's num.partitions, or make the topic with 'firn topic create --partitions 1'", err)
	}
	return err
}

func (p *producer) options(c *client, topic string, batchLimit int) []kgo.Opt {
	opts := []kgo.Opt{
		kgo.DefaultProduceTopic(topic),
		kgo.RecordPartitioner(p),
		kgo.RequiredAcks(p.acks),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerBatchMaxBytes(int32(max(batchLimit, minBatch))),
		kgo.MaxBufferedBytes(max(batchLimit, maxBuffered)),
		kgo.ProduceRequestTimeout(c.timeout),
	}
	// The client counts this from a record's timestamp, which in JSON may be long past.
	if !p.json {
		opts = append(opts, kgo.RecordDeliveryTimeout(c.timeout))
	}
	if batchLimit < minBatch {
		opts = append(opts, kgo.MaxBufferedRecords(1))
	}
	if p.acks == kgo.AllISRAcks() {
		// Or else a record in flight to a dead broker would be awaited for ever.
		return append(opts, kgo.AllowIdempotentProduceCancellation())
	}
	return append(opts, kgo.DisableIdempotentWrite())
}

// ForTopic makes a producer the Kafka client's partitioner.
func (p *producer) ForTopic(topic string) kgo.TopicPartitioner {
	// Were every run to begin at 0, runs of one line would all land there.
	return &partitioner{byKey: kgo.StickyKeyPartitioner(nil).ForTopic(topic), turn: rand.IntN(1 << 20)}
}

// partitioner chooses for the records whose partition is -1.
type partitioner struct {
	byKey kgo.TopicPartitioner // Java's murmur2
	turn  int
}

// RequiresConsistency is false for a record that may pass over the partitions
// that have no leader.
func (p *partitioner) RequiresConsistency(r *kgo.Record) bool {
	return r.Partition >= 0 || r.Key != nil
}

func (p *partitioner) Partition(r *kgo.Record, partitions int) int {
	switch {
	case r.Partition >= 0:
		return int(r.Partition)
	case r.Key != nil:
		return p.byKey.Partition(r, partitions)
	}
	p.turn++
	return p.turn % partitions
}

// send produces the input until it ends, a record fails or ctx ends. In each
// case it waits for the outcome of every record that it has handed over.
func (p *producer) send(ctx context.Context, kafka *kgo.Client, door *door, input *lines, timeout time.Duration) (read int64, err error) {
	delivering, fail := context.WithCancelCause(context.WithoutCancel(ctx))
	defer fail(nil)
	defer context.AfterFunc(door.shut, func() { fail(context.Cause(door.shut)) })()
	reading, stop := context.WithCancel(delivering)
	defer stop()
	defer context.AfterFunc(ctx, stop)()

	var last int64
	for line := range input.all(reading) {
		last++
		number, length := last, int64(len(line)+len("\n"))
		var record *kgo.Record
		if record, err = p.record(input, number, line); err != nil {
			break
		}
		if record == nil {
			continue
		}
		read++
		inTime, settled := delivering, func() {}
		if p.json {
			inTime, settled = context.WithTimeout(delivering, timeout)
		}
		kafka.Produce(inTime, record, func(r *kgo.Record, err error) {
			defer settled()
			if errors.Is(err, context.DeadlineExceeded) {
				err = kgo.ErrRecordTimeout
			}
			if err != nil {
				fail(fmt.Errorf("line %d was not acknowledged: %w", number, err))
				return
			}
			p.tally.add(len(r.Key) + len(r.Value))
			p.tally.done.Add(length)
		})
	}
	flushErr := kafka.Flush(context.WithoutCancel(ctx))
	return read, cmp.Or(context.Cause(delivering), err, input.err, flushErr)
}
