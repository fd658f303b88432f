package replica_test

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/replica"
	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier"
)

const noEpoch = -1

// errPending is what a log says where a tier.Log would wait.
var errPending = errors.New("not yet")

// An entry is a record. Its serial is unique in the world.
type entry struct{ epoch, serial int32 }

// files is a partition's directory.
type files struct {
	// entries is indexed by offset. Below the first base only their epochs are known.
	entries []entry
	bases   []int64 // of the segments; the last is active
	// synced is exclusive, and checkpoint is the high watermark as of then.
	synced, checkpoint int64
}

func (f *files) end() int64 { return int64(len(f.entries)) }

func (f *files) active() int64 { return f.bases[len(f.bases)-1] }

func (f *files) epochAt(offset int64) int32 {
	if offset < 0 {
		return noEpoch
	}
	return f.entries[offset].epoch
}

// passed returns where the epochs after that one begin.
func (f *files) passed(epoch int32) int64 {
	offset := f.end()
	for offset > 0 && f.epochAt(offset-1) > epoch {
		offset--
	}
	return offset
}

func (f *files) cut(end int64) {
	f.entries, f.synced, f.checkpoint = f.entries[:end], min(f.synced, end), min(f.checkpoint, end)
	for f.active() > end {
		f.bases = f.bases[:len(f.bases)-1]
	}
}

// drop removes the closed segments that end at or below offset.
func (f *files) drop(offset int64) {
	for len(f.bases) > 1 && f.bases[1] <= offset {
		f.bases = f.bases[1:]
	}
	f.synced = max(f.synced, f.bases[0])
}

// A log is a model of tier.Log, with one record to a batch and a byte.
type log struct {
	replica.Storage // nil: the rest is never called
	p               *process
	*files
	tier.State
	replicas  tier.Replicas
	committed int64
	offline   bool
	stirred   bool // its watchers are to be woken
	checked   int64

	cold
}

func (p *process) openLog(state *meta.Partition) *log {
	if p.files == nil {
		p.files = &files{bases: []int64{0}}
	}
	l := &log{p: p, files: p.files, committed: p.files.checkpoint}
	l.State = tier.State{Epoch: state.Epoch, Start: state.LogStart, Pointer: tier.Pointer(state.Pointer)}
	l.review(true)
	l.dropDeleted()
	l.load()
	return l
}

func (l *log) Notify()       { l.stirred = true }
func (l *log) Damaged() bool { return false }

func (l *log) Update(state tier.State) {
	if state.Epoch != l.Epoch || state.Leader != l.Leader {
		l.Epoch, l.Leader, l.replicas, l.stirred = state.Epoch, state.Leader, tier.Replicas{}, true
	}
	l.movePointer(state.Pointer)
	l.raiseStart(state.Start)
	l.review(l.Leader)
}

func (l *log) commit(offset int64) {
	if offset > l.committed {
		l.committed, l.stirred = offset, true
	}
}

func (l *log) advance() {
	if !l.offline && !l.replicas.TooFew {
		l.commit(min(l.end(), l.replicas.End))
	}
}

func (l *log) SetReplicas(epoch int32, r tier.Replicas) {
	if l.Leader && l.Epoch == epoch {
		l.replicas, l.stirred = r, l.stirred || r.TooFew != l.replicas.TooFew
		l.advance()
	}
}

func (l *log) Offsets() (tier.Offsets, error) {
	if l.offline {
		return tier.Offsets{}, kerr.KafkaStorageError
	}
	return tier.Offsets{
		Start: l.Start, LocalStart: max(l.Start, l.bases[0]), TieredEnd: l.Pointer.End, Stable: l.committed,
		HighWatermark: l.committed, End: l.end(), EpochStart: l.passed(l.Epoch - 1), LastEpoch: l.epochAt(l.end() - 1),
	}, nil
}

func (l *log) EpochEnd(asked int32) (int32, int64, error) {
	switch last := l.epochAt(l.end() - 1); {
	case l.offline:
		return noEpoch, -1, kerr.KafkaStorageError
	case l.Leader && asked == l.Epoch:
		return asked, l.end(), nil
	case l.Leader && asked > l.Epoch, !l.Leader && asked > last:
		return noEpoch, -1, nil
	}
	end := l.passed(asked)
	if known := l.epochAt(end - 1); known != noEpoch {
		return known, end, nil
	}
	return asked, end, nil
}

func (l *log) write(e entry) {
	if l.end()-l.active() >= l.p.segmentSize {
		l.roll()
	}
	l.entries, l.stirred = append(l.entries, e), true
}

// roll closes the active segment, which is synced a little later.
func (l *log) roll() {
	if l.end() == l.active() {
		return
	}
	l.bases = append(l.bases, l.end())
	l.p.after(l.p.latency(), l.p, func() { l.synced, l.checkpoint, l.stirred = max(l.synced, l.active()), l.committed, true })
}

func (l *log) leads(epoch int32) error {
	switch {
	case !l.Leader || l.Epoch != epoch:
		return kerr.NotLeaderForPartition
	case l.offline:
		return kerr.KafkaStorageError
	}
	return nil
}

func (l *log) Append(record.Batch, time.Time) (tier.Appended, error) {
	if err := l.leads(l.Epoch); err != nil {
		return tier.Appended{}, err
	}
	l.write(l.p.mint(l.Epoch, l.end()))
	l.advance()
	return tier.Appended{Base: l.end() - 1, End: l.end(), Epoch: l.Epoch, Settled: true, Committed: l.committed == l.end()}, nil
}

func (l *log) Await(_ context.Context, a tier.Appended, committed bool) error {
	switch err := l.leads(a.Epoch); {
	case err != nil || !committed || a.End <= l.committed:
		return err
	case l.replicas.TooFew:
		return kerr.NotEnoughReplicasAfterAppend
	}
	return errPending
}

func (l *log) ReadAs(_ tier.Consumer, offset int64, maxBytes int, _ bool) (tier.Fetched, error) {
	return l.read(offset, l.committed, maxBytes)
}

func (l *log) ReadUncommitted(offset int64, maxBytes int, _ bool) (tier.Fetched, error) {
	return l.read(offset, l.end(), maxBytes)
}

// On the wire an entry is a byte each for its offset, epoch and serial.
const entrySize = 3

func (l *log) read(offset, limit int64, most int) (tier.Fetched, error) {
	switch {
	case l.offline:
		return tier.Fetched{}, kerr.KafkaStorageError
	case offset < l.Start || offset > l.end():
		return tier.Fetched{}, kerr.OffsetOutOfRange
	}
	f, entries := tier.Fetched{Start: l.Start, Stable: l.committed, HighWatermark: l.committed}, l.entries
	if offset < l.bases[0] {
		entries = l.readCold(offset)
	}
	var wire []byte
	for limit = min(limit, offset+int64(most), int64(len(entries))); offset < limit; offset++ {
		wire = append(wire, byte(offset), byte(entries[offset].epoch), byte(entries[offset].serial))
	}
	if wire != nil {
		f.Records = record.MemorySpan([][]byte{wire}, nil)
	}
	return f, nil
}

func decode(wire []byte) (offset int64, e entry) {
	return int64(wire[0]), entry{int32(wire[1]), int32(wire[2])}
}

func (l *log) Tail() (tier.Tail, error) {
	if l.offline {
		return tier.Tail{}, kerr.KafkaStorageError
	}
	t := tier.Tail{End: l.end(), Epoch: noEpoch, Settled: true, LocalStart: -1}
	if l.end() > l.Start {
		t.Epoch = l.epochAt(l.end() - 1)
	}
	return t, nil
}

func (l *log) follows(epoch int32) error {
	switch {
	case l.Leader || l.Epoch != epoch:
		return kerr.FencedLeaderEpoch
	case l.offline:
		return kerr.KafkaStorageError
	}
	return nil
}

func (l *log) Replicate(epoch int32, batches []byte, highWatermark int64) (tier.Tail, error) {
	if err := l.follows(epoch); err != nil {
		return tier.Tail{}, err
	}
	before := l.end()
	for wire := range slices.Chunk(batches, entrySize) {
		offset, e := decode(wire)
		if e.epoch > epoch {
			break
		}
		if offset != l.end() || e.epoch < l.epochAt(offset-1) {
			if offset != l.Start {
				return tier.Tail{}, kerr.CorruptMessage
			}
			l.restart() // All that it held is deleted, and was never compared with the leader's.
			return l.Tail()
		}
		l.write(e)
	}
	if before < l.Pointer.End && l.Pointer.End <= l.end() {
		l.review(false)
		l.load()
	}
	l.replicas.End = highWatermark
	l.advance()
	return l.Tail()
}

func (l *log) Truncate(epoch, lastEpoch int32, end int64) error {
	if err := l.follows(epoch); err != nil {
		return err
	}
	if lastEpoch != noEpoch {
		end = min(end, l.passed(lastEpoch))
	}
	if end >= l.end() {
		return nil
	}
	l.p.note("broker %d truncates from %d to %d", l.p.id, l.end(), end)
	l.p.reach(truncated)
	if l.committed, l.replicas.End = min(l.committed, end), 0; end < max(l.Start, l.bases[0]) {
		l.restart()
	} else {
		l.cut(end)
	}
	return nil
}
