package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/status"
)

const transactionsTopic = "__transaction_state"

// A blocker is an open transaction that holds back a partition's uploads.
type blocker struct {
	partition partitionID
	status.Transaction
	now time.Time // by the leader's clock
}

// blockers returns them by topic, then partition.
func (s *survey) blockers() (all []blocker) {
	for id, l := range s.leaders() {
		if l.Blocker != nil {
			all = append(all, blocker{id, *l.Blocker, l.report.Time})
		}
	}
	slices.SortFunc(all, func(a, b blocker) int {
		return cmp.Or(strings.Compare(a.partition.topic, b.partition.topic), cmp.Compare(a.partition.index, b.partition.index))
	})
	return all
}

// blockerNotes gives each blocker of a survey of these topics a line.
func (c *client) blockerNotes(ctx context.Context, s *survey, topics []string) (lines []string) {
	blockers := s.blockers()
	if len(blockers) == 0 {
		return nil
	}
	known := owners{}
	failure := c.promptly(ctx, func(ctx context.Context) error { return c.findOwners(ctx, blockers, known) })
	if failure == nil && slices.ContainsFunc(blockers, known.disown) {
		// One that has just ended looks the same to its coordinator as one that hangs.
		var again *survey
		if again, failure = c.survey(ctx, topics); failure == nil {
			leaders := again.leaders()
			blockers = slices.DeleteFunc(blockers, func(b blocker) bool {
				still := leaders[b.partition].Blocker
				return still == nil || *still != b.Transaction
			})
		}
	}
	server := c.servers[0]
	if c.access.file != "" {
		server += " --command-config FILE"
	}
	for _, b := range blockers {
		lines = append(lines, known.note(b, failure, server))
	}
	return lines
}

// owners holds what the coordinators know, by producer id.
type owners map[int64]kadm.DescribedTransaction

// findOwners fills known as far as it can, and fails unless every coordinator has answered.
func (c *client) findOwners(ctx context.Context, blockers []blocker, known owners) error {
	producers := map[int64]bool{}
	for _, b := range blockers {
		producers[b.ProducerID] = true
	}
	listed, failure := c.admin.ListTransactions(ctx, slices.Collect(maps.Keys(producers)), nil)
	if len(listed) > 0 { // or else all would be described
		described, err := c.admin.DescribeTransactions(ctx, listed.TransactionalIDs()...)
		failure = cmp.Or(failure, err)
		for _, d := range described {
			if failure = cmp.Or(failure, d.Err); d.Err == nil {
				known[d.ProducerID] = d
			}
		}
	}
	if failure != nil {
		return failure
	}
	// Nobody lists the ids of a partition that has no leader, and nobody says so.
	topics, err := c.admin.ListTopicsWithInternal(ctx, transactionsTopic)
	topic := topics[transactionsTopic]
	if err = cmp.Or(err, topic.Err); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return err
	}
	for _, p := range topic.Partitions.Sorted() {
		if p.Leader < 0 {
			return fmt.Errorf("%s has no leader", partitionID{transactionsTopic, p.Partition})
		}
	}
	return nil
}

// disown reports whether no coordinator that is known will end a blocker.
func (o owners) disown(b blocker) bool {
	d := o[b.ProducerID]
	return !strings.HasPrefix(d.State, "Prepare") && (d.State != "Ongoing" || !d.Topics.Lookup(b.partition.topic, b.partition.index))
}

// note advises an abort only where that is sure to be right: in one partition of a
// transaction that goes on to commit, it would lose records.
func (o owners) note(b blocker, failure error, server string) string {
	d, known := o[b.ProducerID]
	who := fmt.Sprintf("producer %d", b.ProducerID)
	if known {
		who = fmt.Sprintf("%q (%s)", d.TxnID, who)
	}
	waits := fmt.Sprintf("%s uploads nothing until the transaction of %s at offset %d ends", b.partition, who, b.First)
	switch disowned := o.disown(b); {
	case disowned && failure != nil:
		return problemf("%s; cannot tell whether a coordinator will end it: %v", waits, failure)
	case disowned:
		why := "no coordinator knows that producer"
		if known {
			why = "its coordinator has no transaction open there"
		}
		return problemf("%s, and %s; end it with 'kafka-transactions.sh --bootstrap-server %s abort --topic %s --partition %d --start-offset %d'",
			waits, why, server, b.partition.topic, b.partition.index, b.First)
	case d.State != "Ongoing":
		return waits + "; it is decided, and its markers are on their way"
	}
	age := max(0, b.now.Sub(time.UnixMilli(d.StartTimestamp))).Round(time.Second)
	return fmt.Sprintf("%s; it has been open for %s, and times out after %s", waits, age, time.Duration(d.TimeoutMillis)*time.Millisecond)
}
