package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/broker/internal/config/units"
)

var (
	errInterrupted = errors.New("interrupted")
	errNoTopic     = errors.New("does not exist")
)

// client is a command's connection to a cluster, and its output.
type client struct {
	command string // its path, without "firn"
	servers []string
	access  access
	timeout time.Duration

	kafka *kgo.Client
	admin *kadm.Client

	in       io.Reader
	out, log io.Writer
}

// action is the body of a command that talks to a broker.
type action func(ctx context.Context, c *client, args []string) error

// streaming gives cmd the flags that find a broker, and runs act once one has
// answered. It is for act to bound each of its waits by the client's timeout.
func streaming(cmd *cobra.Command, act action) *cobra.Command {
	c := &client{timeout: 30 * time.Second}
	cmd.Flags().SortFlags = false
	cmd.Flags().StringSliceP("bootstrap-server", "b", []string{"127.0.0.1:9092"}, "`host:port` of a broker, or several with commas")
	cmd.Flags().String("command-config", "", "a `file` of Kafka's client properties, for TLS and a login")
	cmd.Flags().Var((*timeoutFlag)(&c.timeout), "timeout", "how long to wait for an answer")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c.in, c.out, c.log = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
		c.command = strings.TrimPrefix(cmd.CommandPath(), "firn ")
		if err := c.configure(cmd); err != nil {
			return err
		}
		writeLines(c.log, marked("Warning: ", c.access.Warnings))
		if err := c.connect(cmd.Context()); err != nil {
			return err
		}
		defer c.kafka.Close()
		return c.explain(act(cmd.Context(), c, args))
	}
	return cmd
}

// brief is streaming for a command that the timeout bounds as a whole.
func brief(cmd *cobra.Command, act action) *cobra.Command {
	return streaming(cmd, func(ctx context.Context, c *client, args []string) error {
		ctx, cancel := context.WithTimeout(ctx, c.timeout)
		defer cancel()
		return act(ctx, c, args)
	})
}

// explain adds what to do to the errors that any request can end in.
func (c *client) explain(err error) error {
	switch remedy := c.access.remedy(err); {
	case errors.Is(err, context.Canceled):
		return errInterrupted
	case remedy != "":
		return fmt.Errorf("%w\n%s", err, remedy)
	case denied(err):
		return c.explainDenial(err)
	case undialled(err):
		return fmt.Errorf("%w\nThe broker has stopped, or its advertised.listeners setting names an address that cannot be reached from here", err)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("no answer in %s; see the broker's log, or wait longer with --timeout", formatDuration(c.timeout.Milliseconds()))
	}
	return err
}

// topic looks a topic up, and never creates it.
func (c *client) topic(ctx context.Context, name string) (kadm.TopicDetail, error) {
	topics, err := c.topics(ctx, name)
	return topics[name], err
}

// topics looks up the named topics, which must exist, or else all but the internal ones.
func (c *client) topics(ctx context.Context, names ...string) (topics kadm.TopicDetails, err error) {
	var missing string
	// The broker that is asked may not have heard yet of a topic that another has
	// just made. For a topic's settings, a broker first catches up with etcd.
	tooNew := func(err error) bool {
		if !errors.Is(err, errNoTopic) {
			return false
		}
		_, err = c.settings(ctx, missing)
		return err == nil
	}
	err = retry(ctx, tooNew, func() (err error) {
		if topics, err = c.admin.ListTopicsWithInternal(ctx, names...); denied(err) && len(names) == 1 {
			return refusal("find", names[0], err, "")
		} else if err != nil {
			return err
		}
		if len(names) == 0 {
			topics.FilterInternal()
		}
		for _, name := range names {
			if err := topics[name].Err; err != nil {
				missing = name
				return refusal("find", name, err, "")
			}
		}
		return nil
	})
	return topics, err
}

// refusal words a failure to do something to a topic. The message is the
// broker's own, if it sent one.
func refusal(verb, topic string, err error, message string) error {
	var code *kerr.Error
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return fmt.Errorf("topic %q %w; see 'firn topic list', or make it with 'firn topic create'", topic, errNoTopic)
	case errors.Is(err, kerr.TopicAlreadyExists) && message == "":
		message = "it already exists"
	case errors.Is(err, kerr.InvalidTopicException) && message == "":
		message = "a name has at most 249 ASCII letters, digits, '.', '_' and '-'"
	case doorFault(err) != nil:
		return fmt.Errorf("cannot %s topic %q: %w", verb, topic, doorFault(err))
	case denied(err) || !errors.As(err, &code):
		return fmt.Errorf("cannot %s topic %q: %w", verb, topic, err)
	case message == "":
		message = code.Description
	}
	return fmt.Errorf("cannot %s topic %q: %s%s", verb, topic, printable(message), flagsFor(message))
}

// brokerError is a Kafka error, worded by the broker if it sent words.
type brokerError struct {
	code    error
	message string
}

func (e brokerError) Unwrap() error { return e.code }
func (e brokerError) Error() string { return cmp.Or(strings.TrimSpace(e.message), e.code.Error()) }

// brokerSays returns the error of a response, if it has one.
func brokerSays(code int16, message *string) error {
	if code == 0 {
		return nil
	}
	return brokerError{kerr.ErrorForCode(code), *cmp.Or(message, new(""))}
}

func parsePartition(text string) (int32, error) {
	index, err := strconv.ParseUint(strings.TrimSpace(text), 10, 31)
	if err != nil {
		return 0, errors.New("partitions are numbered from 0")
	}
	return int32(index), nil
}

func checkPartition(topic kadm.TopicDetail, index int32) error {
	if _, ok := topic.Partitions[index]; !ok {
		return noPartition(topic.Topic, index, len(topic.Partitions))
	}
	return nil
}

func noPartition(topic string, index int32, partitions int) error {
	return fmt.Errorf("topic %q has no partition %d; it has %s, numbered from 0", topic, index, count(partitions, "partition"))
}

// bounds are the offsets that a consumer can read in one partition.
type bounds struct {
	start int64
	end   int64 // exclusive; the high watermark
	err   error // why they are unknown
}

func (c *client) bounds(ctx context.Context, topic kadm.TopicDetail) (map[int32]bounds, error) {
	// Both only rise, so asking in this order keeps start <= end.
	starts, startErr := c.admin.ListStartOffsets(ctx, topic.Topic)
	ends, endErr := c.admin.ListEndOffsets(ctx, topic.Topic)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	all := make(map[int32]bounds, len(topic.Partitions))
	for index, p := range topic.Partitions {
		start, hasStart := starts.Lookup(topic.Topic, index)
		end, hasEnd := ends.Lookup(topic.Topic, index)
		err := cmp.Or(start.Err, end.Err)
		if !hasStart || !hasEnd {
			err = cmp.Or[error](startErr, endErr, kerr.LeaderNotAvailable)
		}
		if err != nil && p.Leader < 0 {
			err = brokerError{kerr.LeaderNotAvailable, "it has no leader"}
		}
		all[index] = bounds{start.Offset, end.Offset, err}
	}
	return all, nil
}

// timeoutFlag is a duration within the limits that the Kafka client accepts.
type timeoutFlag time.Duration

func (*timeoutFlag) Type() string     { return "duration" }
func (t *timeoutFlag) String() string { return time.Duration(*t).String() }

func (t *timeoutFlag) Set(text string) error {
	ms, err := units.Durations.Parse(text)
	if err != nil {
		return err
	}
	if ms < units.Second || ms > math.MaxInt32 {
		return errors.New("it must be between 1s and 24d")
	}
	*t = timeoutFlag(time.Duration(ms) * time.Millisecond)
	return nil
}
