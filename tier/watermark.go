package tier

import "math"

// Alone, as [Replicas.End], says that no other replica is waited for.
const Alone = math.MaxInt64

// Replicas is what a leader knows of the other replicas that it waits for.
type Replicas struct {
	// End is exclusive: they all hold the log below it.
	End int64
	// LocalStart is the highest [Tail.LocalStart] among them: -1 while any has not
	// given one, and 0 if there are none.
	LocalStart int64
	// Compacted is the lowest [Tail.Compacted] among all the other replicas, even
	// those that are not waited for: 0 while any has not given one.
	Compacted int64
	// TooFew holds the high watermark still, and fails those who wait for it.
	TooFew bool
}

// unheard is the replicas at the start of a term.
var unheard = Replicas{LocalStart: -1}

// SetReplicas moves the high watermark as far as this replica and the others have
// come. It is ignored unless the log leads in epoch, and forgotten when it stops.
func (l *Log) SetReplicas(epoch int32, r Replicas) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.state.Leader || l.state.Epoch != epoch {
		return
	}
	last := l.replicas
	l.replicas = r
	l.advance()
	if r.TooFew && !last.TooFew || r.Compacted != last.Compacted {
		l.wakeWatchers()
	}
	if r.LocalStart != last.LocalStart && l.cfg.Tiering == Discard {
		l.coldTask.kick()
	}
}

func (l *Log) advance() {
	if l.hot != nil && !l.replicas.TooFew {
		end := min(l.settled(), l.replicas.End)
		l.recordSkip(end)
		l.commit(end)
	}
}

// commit raises the high watermark. Only a truncation or a restart lowers it.
func (l *Log) commit(offset int64) {
	if offset <= l.committed {
		return
	}
	l.committed = offset
	if awaited := l.stable < l.synced || l.awaitsStable; l.stabilize() && awaited {
		l.awaitsStable = false
		l.changed() // There may be more to upload or to compact.
	} else {
		l.wakeWatchers()
	}
}

// stabilize brings the last stable offset in line with the high watermark and the log
// start, and reports whether it moved. An append alone never moves it.
func (l *Log) stabilize() bool {
	last := l.stable
	l.stable = max(l.state.Start, l.hot.Stable(l.committed))
	return l.stable != last
}
