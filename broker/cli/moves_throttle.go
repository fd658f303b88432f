package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/config/units"
	"github.com/firn/firn/broker/internal/status"
)

// A throttle has two halves: a rate, and each topic's lists of the replicas that it binds.
const (
	keyLeaderRate       = "leader.replication.throttled.rate"
	keyFollowerRate     = "follower.replication.throttled.rate"
	keyLeaderReplicas   = "leader.replication.throttled.replicas"
	keyFollowerReplicas = "follower.replication.throttled.replicas"

	allReplicas = "*"
	// maxList is the length beyond which a list gives way to allReplicas.
	maxList = 8 << 10
	// minRate catches a rate that was meant in a larger unit.
	minRate = 1 << 10
)

// throttle limits the copying that moves cause. Its rate is the cluster-wide
// one, which needs no broker to be up. Kafka's tool sets each broker's own, so a
// cluster-wide rate also tells a later run that there is a throttle to clear.
type throttle struct {
	rate int64 // bytes a second; 0 to leave it as it is
}

func (t *throttle) setRate(text string) (err error) {
	text = strings.TrimSpace(text)
	if size, per, ok := strings.Cut(text, "/"); ok && strings.EqualFold(strings.TrimSpace(per), "s") {
		text = size
	}
	if t.rate, err = units.Sizes.Parse(text); err == nil && t.rate < minRate {
		return errors.New("write a size of at least 1KiB, such as 50MiB")
	}
	return err
}

// impose comes before the moves, so that none begins at full speed.
func (t *throttle) impose(ctx context.Context, c *client, s *survey, moves []move) error {
	if t.rate == 0 || len(moves) == 0 {
		return nil
	}
	rate := new(decimal(t.rate))
	if err := altered(c.admin.AlterBrokerConfigs(ctx, []kadm.AlterConfig{{Name: keyLeaderRate, Value: rate}, {Name: keyFollowerRate, Value: rate}})); err != nil {
		return err
	}
	for topic, lists := range throttledReplicas(s, moves) {
		edits := []kadm.AlterConfig{{Name: keyLeaderReplicas, Value: lists[0].value()}, {Name: keyFollowerReplicas, Value: lists[1].value()}}
		if err := altered(c.admin.AlterTopicConfigs(ctx, edits, topic)); err != nil {
			return err
		}
	}
	fmt.Fprintf(c.out, "Copying is throttled to %s a second for each broker.\n", formatSize(t.rate))
	if own := s.BrokerIDs(func(b status.Broker) bool { return b.Throttle > 0 }); len(own) > 0 {
		fmt.Fprintf(c.log, "Note: a rate that is set on a broker itself outranks --throttle, and there is one on %s.\n", brokersNamed(own))
	}
	return nil
}

// replicaList holds entries of the form partition:broker.
type replicaList []string

func (l replicaList) value() *string {
	if text := strings.Join(l, ","); len(text) <= maxList {
		return &text
	}
	return new(allReplicas)
}

// throttledReplicas returns, for each topic that has something to copy, the
// replicas that may send and those that receive. The topic's other moves stay listed.
func throttledReplicas(s *survey, moves []move) map[string][2]replicaList {
	lists, targets := make(map[string][2]replicaList), make(map[partitionID][]int32)
	for _, m := range moves {
		if targets[idOf(m.Placement)] = m.to; len(newcomers(m.Placement, m.to)) > 0 {
			lists[m.Topic] = [2]replicaList{}
		}
	}
	for _, p := range s.Partitions {
		to, ok := targets[idOf(p)]
		if !ok {
			to = p.Target()
		}
		both, wanted := lists[p.Topic]
		if adding := status.Without(to, origin(p)); wanted && len(adding) > 0 {
			for side, ids := range [][]int32{origin(p), adding} {
				for _, id := range ids {
					both[side] = append(both[side], decimal(p.Index)+":"+decimal(id))
				}
			}
			lists[p.Topic] = both
		}
	}
	return lists
}

// lift clears the lists of the topics in which nothing moves, and then the rate
// if nothing moves at all. A list of all replicas may be meant to stay, so it
// and the rate go only if this run was given a rate.
func (t *throttle) lift(ctx context.Context, c *client, s *survey) error {
	if s.Throttle == 0 {
		return nil
	}
	busy := topicsOf(those(s.Partitions, moving))
	configs, err := c.admin.DescribeTopicConfigs(ctx, topicsOf(s.Partitions)...)
	if err != nil {
		return err
	}
	var done, kept []string
	for _, config := range configs {
		has := settingsOf(config)
		lists := []string{has.text(keyLeaderReplicas), has.text(keyFollowerReplicas)}
		switch {
		case lists[0] == "" && lists[1] == "":
		case slices.Contains(busy, config.Name), t.rate == 0 && slices.Contains(lists, allReplicas):
			kept = append(kept, config.Name)
		default:
			done = append(done, config.Name)
		}
	}
	if len(done) > 0 {
		if err := altered(c.admin.AlterTopicConfigs(ctx, deletions(keyLeaderReplicas, keyFollowerReplicas), done...)); err != nil {
			return err
		}
	}
	if len(kept) > 0 {
		slices.Sort(kept)
		writeLines(c.log, []string{"Note: the throttle stays, for " + plural(len(kept), "topic ", "topics ") + inWords(kept, namesShown) + "."})
		return nil
	}
	if err := altered(c.admin.AlterBrokerConfigs(ctx, deletions(keyLeaderRate, keyFollowerRate))); err != nil {
		return err
	}
	fmt.Fprintln(c.out, "Cleared the throttle.")
	return nil
}

func topicsOf(partitions []status.Placement) (topics []string) {
	for _, p := range partitions {
		topics = append(topics, p.Topic)
	}
	return slices.Compact(topics)
}

func deletions(keys ...string) (edits []kadm.AlterConfig) {
	for _, key := range keys {
		edits = append(edits, kadm.AlterConfig{Op: kadm.DeleteConfig, Name: key})
	}
	return edits
}

// altered returns the first failure of a change to the throttle. A topic that
// has just been deleted is none.
func altered(results kadm.AlterConfigsResponses, err error) error {
	for _, r := range results {
		if err == nil && r.Err != nil && !errors.Is(r.Err, kerr.UnknownTopicOrPartition) {
			err = brokerError{r.Err, r.ErrMessage}
		}
	}
	if err != nil {
		return fmt.Errorf("cannot change the throttle: %w", err)
	}
	return nil
}
