package tier

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/local"
)

// Appended says where a batch lies, and what it has yet to wait for.
type Appended struct {
	Base, End int64
	// Epoch is the leader epoch in which the log answered.
	Epoch int32
	// Timestamp is the batch's largest. For a repeated batch with the broker's
	// timestamps, it is the first copy's.
	Timestamp int64
	LogStart  int64
	// Settled is set once the batch has met the flush settings, and Committed
	// once it lies below the high watermark.
	Settled, Committed bool
}

// Append gives a validated batch the next offsets, in place, and writes it. If
// an idempotent producer has sent the batch before, it returns the first copy.
func (l *Log) Append(batch record.Batch, now time.Time) (Appended, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.append(batch, l.state.Epoch, now, l.reserve)
}

// AppendOwn is Append for a batch that the broker has built from what it knew in
// a leader epoch, and fails in any other. It may use the disk's reserve.
func (l *Log) AppendOwn(batch record.Batch, epoch int32, now time.Time) (Appended, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.append(batch, epoch, now, func(int64) error { return nil })
}

func (l *Log) append(batch record.Batch, epoch int32, now time.Time, reserve func(bytes int64) error) (Appended, error) {
	if err := l.takes(epoch); err != nil {
		return Appended{}, err
	}
	a, err := l.hot.Append(batch, epoch, now, reserve)
	if err == nil && !a.Repeated {
		l.engine.appendedBytes.Add(int64(len(batch)))
		l.engine.appendedRecords.Add(a.End - a.Base)
	}
	return l.appended(a, err)
}

// appended takes in the outcome of an append to the hot tier.
func (l *Log) appended(a local.Appended, err error) (Appended, error) {
	if a.Rolled {
		l.diskTask.kick()
	}
	if err != nil {
		return Appended{}, err
	}
	if !a.Repeated {
		l.end = a.End
		l.grew()
	}
	return Appended{
		Base: a.Base, End: a.End, Epoch: l.state.Epoch, Timestamp: a.Timestamp, LogStart: l.state.Start,
		Settled: a.End <= max(l.settled(), l.committed), Committed: a.End <= l.committed,
	}, nil
}

// takes returns nil if the log takes appends in epoch.
func (l *Log) takes(epoch int32) error {
	err := l.leads(epoch)
	if err == nil && l.debt == owing {
		return unavailable(errOwing)
	}
	return err
}

// leads returns nil if the log is online and leads in epoch.
func (l *Log) leads(epoch int32) error {
	switch {
	case l.ctx.Err() != nil:
		return errLogClosed
	case !l.state.Leader || l.state.Epoch != epoch:
		return kerr.NotLeaderForPartition
	case l.hot == nil:
		return unavailable(l.offline)
	}
	return nil
}

// Await waits until a batch has met the flush settings or, if committed is set,
// lies below the high watermark. It fails if its leader epoch ends first. With a
// context that has ended it only looks.
func (l *Log) Await(ctx context.Context, a Appended, committed bool) error {
	return l.await(ctx, func() (bool, error) {
		if err := l.leads(a.Epoch); err != nil {
			return false, err
		}
		if committed && a.End > l.committed && l.replicas.TooFew {
			return false, kerr.NotEnoughReplicasAfterAppend
		}
		return a.End <= l.committed || !committed && a.End <= l.settled(), nil
	})
}

// grew follows an append.
func (l *Log) grew() {
	l.scheduleFlush()
	l.advance()
	for w := range l.tailers {
		w.Wake()
	}
}
