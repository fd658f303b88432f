package tier

import (
	"errors"
	"path/filepath"

	"github.com/firn/firn/protocol/record"
	"github.com/firn/firn/tier/internal/segment"
)

// Damaged reports whether the log has met damage, while online, in a segment that
// the bucket does not hold. It goes on serving the rest. [Log.Restart] mends it.
func (l *Log) Damaged() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.damaged
}

func (l *Log) noteDamage() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.damaged = true
}

// ownDamage reports whether err is about a damaged segment of this log's directory.
func (l *Log) ownDamage(err error) bool {
	damage, ok := errors.AsType[*segment.CorruptError](err)
	return ok && filepath.Dir(damage.Name) == l.home.pathOf(l.id)
}

// Verify checks the batch that holds offset, if that is on disk, as a read does
// not. What it finds shows in Status and Damaged.
func (l *Log) Verify(offset int64) {
	v := l.view()
	if v.hot == nil || offset >= v.end {
		return
	}
	if s, onDisk := v.hot.Segment(offset); onDisk {
		if err := verify(&s.Segment, offset); err != nil {
			l.movedOn(&s.Segment, err)
		}
	}
}

func verify(s *segment.Segment, offset int64) error {
	span, _, err := s.Read(offset, s.End, 0, true)
	if err != nil || span.Len() == 0 {
		return err
	}
	defer span.Release()
	batch, err := span.AppendTo(nil)
	if err != nil {
		return err
	}
	if flaw := record.Batch(batch).Verify(); flaw != nil {
		_, position := span.File()
		return &segment.CorruptError{Name: s.Path(), Position: position, Err: errors.New(flaw.Error())}
	}
	return nil
}
