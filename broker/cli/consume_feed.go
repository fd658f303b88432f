package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// quietCheck is how long a consumer goes without records before it looks for a
// reason. The Kafka client retries in silence, so to it a dead broker, a
// deleted topic and a quiet one are all alike.
const quietCheck = 3 * time.Second

// feed is a consumer at work.
type feed struct {
	*consumer
	client  *client
	fetcher *kgo.Client
	door    *door // the fetcher's
	topic   kadm.TopicDetail

	// unread holds the partitions still being read. The start of each is the
	// next offset to print, and the end is as it was when the command began.
	unread map[int32]bounds
	tally  throughput // of what is printed; with --until-end, done and total are offsets

	answered time.Time // when the leaders last did, or could have
	warned   string    // the last warning, until records come again
}

func (f *feed) run(ctx context.Context) error {
	f.answered = time.Now()
	for _, b := range f.unread {
		if f.untilEnd {
			f.tally.total.Add(b.end - b.start)
		}
	}
	for !f.finished() {
		poll, cancel := context.WithTimeout(ctx, quietCheck)
		unwatch := context.AfterFunc(f.door.shut, cancel)
		fetches := f.fetcher.PollFetches(poll)
		unwatch()
		cancel()
		if f.door.shut.Err() != nil {
			return context.Cause(f.door.shut) // what was polled is neither printed nor committed
		}

		var err error
		if errors.Is(fetches.Err0(), context.DeadlineExceeded) {
			f.fetcher.AllowRebalance()
			err = f.checkQuiet(ctx)
		} else {
			err = f.take(ctx, fetches)
		}
		if ctx.Err() != nil && !f.untilEnd && f.count == 0 {
			return nil // a signal is the only way to end it
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *feed) finished() bool {
	return len(f.unread) == 0 || f.count > 0 && f.tally.records.Load() == f.count
}

// take prints the records of one poll, and then reports its errors.
func (f *feed) take(ctx context.Context, fetches kgo.Fetches) error {
	for r := range fetches.RecordsAll() {
		if f.finished() {
			break
		}
		f.advance(r)
	}
	if fetches.NumRecords() > 0 {
		f.answered, f.warned = time.Now(), ""
	}
	if err := f.printer.out.Flush(); err != nil {
		return err
	}
	if f.member != nil {
		f.commit(ctx)
	}
	if f.finished() {
		return nil
	}

	for _, failure := range fetches.Errors() {
		b, reading := f.unread[failure.Partition]
		session, ofSession := errors.AsType[*kgo.ErrGroupSession](failure.Err)
		switch {
		case ofSession:
			return f.checkSession(session.Err)
		case failure.Partition < 0:
			return failure.Err
		case !reading:
		case errors.Is(failure.Err, kerr.OffsetOutOfRange):
			return fmt.Errorf("offset %d of partition %d is no longer in topic %q: it was deleted before it could be read; see 'firn topic describe' for what is left",
				b.start, failure.Partition, f.topic.Topic)
		default:
			return fmt.Errorf("cannot read partition %d of topic %q at offset %d: %w", failure.Partition, f.topic.Topic, b.start, failure.Err)
		}
	}
	return nil
}

func (f *feed) advance(r *kgo.Record) {
	// Without an end, a group may also assign a partition that is new.
	if b, reading := f.unread[r.Partition]; !f.untilEnd || reading && r.Offset < b.end {
		if !r.Attrs.IsControl() {
			f.printer.print(r)
			f.tally.add(len(r.Key) + len(r.Value))
		}
		if f.member != nil {
			f.member.passed[r.Partition] = r
		}
	}
	f.reach(r.Partition, r.Offset+1)
}

// reach notes the next offset to print from a partition.
func (f *feed) reach(index int32, offset int64) {
	b := f.unread[index]
	f.tally.done.Add(max(0, min(offset, b.end)-b.start))
	b.start = offset
	f.unread[index] = b
	if f.untilEnd && b.start >= b.end {
		delete(f.unread, index)
		f.fetcher.PauseFetchPartitions(map[string][]int32{f.topic.Topic: {index}})
	}
}

// checkQuiet fails if no more records can come, and warns if some are overdue.
// A consumer without an end outlasts any outage of the broker.
func (f *feed) checkQuiet(ctx context.Context) error {
	ask, cancel := context.WithTimeout(ctx, min(f.client.timeout, contactTimeout))
	defer cancel()
	topics, err := f.client.admin.ListTopicsWithInternal(ask, f.topic.Topic)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if denied(err) || doorFault(err) != nil {
		return refusal("read", f.topic.Topic, err, "")
	}
	if err != nil {
		if f.untilEnd && time.Since(f.answered) >= f.client.timeout {
			return fmt.Errorf("lost the broker after %s: %w", count(f.tally.records.Load(), "record"), err)
		}
		f.warn("The broker does not answer; still trying.")
		return nil
	}

	now := topics[f.topic.Topic]
	if errors.Is(now.Err, kerr.UnknownTopicOrPartition) || now.Err == nil && now.ID != f.topic.ID {
		return fmt.Errorf("topic %q was deleted", f.topic.Topic)
	}
	for _, p := range now.Partitions.Sorted() {
		if _, reading := f.unread[p.Partition]; reading && p.Leader < 0 {
			if f.untilEnd && time.Since(f.answered) >= f.client.timeout {
				return fmt.Errorf("partition %d has lost its leader after %s; see 'firn cluster status'", p.Partition, count(f.tally.records.Load(), "record"))
			}
			f.warn(fmt.Sprintf("Partition %d has no leader; still trying. 'firn cluster status' says why.", p.Partition))
			return nil
		}
	}
	f.answered = time.Now()
	if f.member != nil {
		f.followGroup(ask, now)
	} else if f.passUnprintable(ask, now); f.behind() {
		f.warn("Still waiting for records that the topic holds. If the bucket is at fault, 'firn tier status' says why.")
	}
	return nil
}

// behind reports whether any record that was there at the start is unread.
func (f *feed) behind() bool {
	for _, b := range f.unread {
		if b.start < b.end {
			return true
		}
	}
	return false
}

func (f *feed) warn(message string) {
	if message != f.warned {
		f.warned = message
		fmt.Fprintln(f.client.log, message)
	}
}
