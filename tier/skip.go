package tier

import "github.com/firn/firn/tier/internal/local"

// recordSkip comes before a leader commits up to end. Only etcd knows of a leader that has
// written nothing, so without it a replica with records of an epoch that this log has
// skipped would seem to have the later log, and would undo the commit. A follower records
// nothing: the epochs that it lacks may be ones that it has yet to copy.
func (l *Log) recordSkip(end int64) {
	if !l.state.Leader || end <= l.committed || l.flush.own == l.state.Epoch {
		return
	}
	epochs := l.hot.Epochs().From(end - 1)
	if len(epochs) == 0 {
		return
	}
	own := l.state.Epoch
	if epochs[0].Epoch == own {
		l.flush.own = own
		return
	}
	if last := len(epochs) - 1; epochs[last].Epoch == own {
		epochs = epochs[:last]
	}
	s := local.Skip{End: end, Epoch: epochs[0].Epoch, Next: own, Last: epochs[len(epochs)-1].Epoch, Own: own}
	if len(epochs) > 1 {
		s.Next = epochs[1].Epoch
	}
	if s.Next > s.Epoch+1 || s.Own > s.Last+1 {
		_ = l.hot.RecordSkip(s) // A full disk must not hold the high watermark back.
	}
}
