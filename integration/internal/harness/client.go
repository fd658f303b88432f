package harness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Endpoint is a server of the Kafka protocol, Firn or Kafka, as clients see it.
type Endpoint struct {
	Addr string // for a cluster, several with commas between

	t          T
	replicas   int16           // of a new topic; 0 for one
	opts       []kgo.Opt       // of every client
	up         func() []string // the addresses that should answer now; nil for all
	admin      *kgo.Client
	adminSeeds []string
}

// NewEndpoint returns the endpoint of servers that the caller runs, whose topics
// are to have the given number of replicas.
func NewEndpoint(t T, addr string, replicas int16) *Endpoint {
	return &Endpoint{Addr: addr, t: t, replicas: replicas}
}

// Use adds opts, such as TLS and a login, to every client that e makes from now on.
func (e *Endpoint) Use(opts ...kgo.Opt) {
	e.opts, e.adminSeeds = slices.Concat(e.opts, opts), nil
}

// Client returns a client with those Options, which is closed when the test ends.
func (e *Endpoint) Client(opts ...kgo.Opt) *kgo.Client {
	e.t.Helper()
	client, err := kgo.NewClient(e.Options(opts...)...)
	must(e.t, "make a client", err)
	e.t.Cleanup(client.Close)
	return client
}

// Options configure a client. Unless opts say otherwise it sends records
// uncompressed to the partition that they name, retries promptly, and never resets
// a consumer's offset: being out of range is an error.
func (e *Endpoint) Options(opts ...kgo.Opt) []kgo.Opt {
	return slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(strings.Split(e.Addr, ",")...),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.MetadataMinAge(50 * time.Millisecond),
		kgo.RetryBackoffFn(func(tries int) time.Duration {
			return min(time.Duration(tries)*20*time.Millisecond, 250*time.Millisecond)
		}),
		kgo.FetchMaxWait(500 * time.Millisecond),
		// A broker that is killed before its first answer on a connection would pass for one that wants SASL.
		kgo.AlwaysRetryEOF(),
	}, e.opts, opts)
}

// adminClient is made anew when the servers that are up have changed, since a
// client goes on asking the controller that it knows, even a frozen one.
func (e *Endpoint) adminClient() *kgo.Client {
	seeds := strings.Split(e.Addr, ",")
	if e.up != nil {
		if up := e.up(); len(up) > 0 {
			seeds = up
		}
	}
	if !slices.Equal(seeds, e.adminSeeds) {
		e.admin, e.adminSeeds = e.Client(kgo.SeedBrokers(seeds...)), seeds
	}
	return e.admin
}

// Admin returns the endpoint's admin client.
func (e *Endpoint) Admin() *kadm.Client { return kadm.NewClient(e.adminClient()) }

// CreateTopic creates a topic of one replica, or of a cluster's three.
func (e *Endpoint) CreateTopic(topic string, partitions int, settings ...Settings) {
	e.t.Helper()
	configs := map[string]*string{}
	for key, value := range (Settings{}).With(settings...) {
		configs[key] = &value
	}
	resp, err := e.Admin().CreateTopic(Context(e.t), int32(partitions), max(1, e.replicas), configs, topic)
	must(e.t, fmt.Sprintf("create topic %s (%s)", topic, resp.ErrMessage), err)
}

// AlterTopic sets some of a topic's settings. An empty value removes one.
func (e *Endpoint) AlterTopic(topic string, settings Settings) {
	e.t.Helper()
	var changes []kadm.AlterConfig
	for key, value := range settings {
		change := kadm.AlterConfig{Op: kadm.SetConfig, Name: key, Value: &value}
		if value == "" {
			change = kadm.AlterConfig{Op: kadm.DeleteConfig, Name: key}
		}
		changes = append(changes, change)
	}
	resps, err := e.Admin().AlterTopicConfigs(Context(e.t), changes, topic)
	must(e.t, "alter topic "+topic, err)
	must(e.t, fmt.Sprintf("alter topic %s (%s)", topic, resps[0].ErrMessage), resps[0].Err)
}

// TopicSettings returns the settings that a topic has of its own.
func (e *Endpoint) TopicSettings(topic string) Settings {
	e.t.Helper()
	resps, err := e.Admin().DescribeTopicConfigs(Context(e.t), topic)
	must(e.t, "describe topic "+topic, err)
	must(e.t, "describe topic "+topic, resps[0].Err)
	own := Settings{}
	for _, config := range resps[0].Configs {
		if config.Source == kmsg.ConfigSourceDynamicTopicConfig {
			own[config.Key] = config.MaybeValue()
		}
	}
	return own
}

// DeleteTopic deletes a topic.
func (e *Endpoint) DeleteTopic(topic string) {
	e.t.Helper()
	_, err := e.Admin().DeleteTopic(Context(e.t), topic)
	must(e.t, "delete topic "+topic, err)
}

// The timestamps that ListOffsets takes for places in the log.
const (
	Latest        = -1 // the high watermark
	Earliest      = -2 // the log start
	Newest        = -3 // the record with the largest timestamp
	EarliestLocal = -4 // the first offset on the broker's disk
	LatestTiered  = -5 // the last offset in the bucket, or -1
)

// Offsets holds an offset for each partition of a topic.
type Offsets map[int32]int64

// Offsets looks a timestamp, or one of the places above, up in every partition.
// It retries while there is no answer, or a retriable error.
func (e *Endpoint) Offsets(topic string, timestamp int64) Offsets {
	e.t.Helper()
	var offsets Offsets
	Eventually(e.t, fmt.Sprintf("%s lists its offsets at %d", topic, timestamp), func() (err error) {
		ctx, cancel := context.WithTimeout(e.t.Context(), Patience)
		defer cancel()
		offsets, err = e.listOffsets(ctx, topic, timestamp)
		if refusal, ok := errors.AsType[*kerr.Error](err); ok && !refusal.Retriable {
			must(e.t, "list the offsets of "+topic, err)
		}
		return err
	})
	return offsets
}

func (e *Endpoint) listOffsets(ctx context.Context, topic string, timestamp int64) (Offsets, error) {
	metadata := kmsg.NewPtrMetadataRequest()
	metadata.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	described, err := metadata.RequestWith(ctx, e.adminClient())
	if err != nil {
		return nil, err
	}
	if err := kerr.ErrorForCode(described.Topics[0].ErrorCode); err != nil {
		return nil, err
	}
	req := kmsg.NewPtrListOffsetsRequest()
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic}}
	for _, described := range described.Topics[0].Partitions {
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.Timestamp = described.Partition, timestamp
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, p)
	}
	resp, err := req.RequestWith(ctx, e.adminClient())
	if err != nil {
		return nil, err
	}
	offsets := Offsets{}
	for _, p := range resp.Topics[0].Partitions {
		if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
			return nil, err
		}
		offsets[p.Partition] = p.Offset
	}
	return offsets, nil
}
