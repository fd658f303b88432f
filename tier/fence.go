package tier

import (
	"context"
	"errors"

	"github.com/firn/firn/tier/internal/manifest"
)

// fence moves a log's pointer on behalf of one leader epoch.
type fence struct {
	log     *Log
	term    context.Context // the latest within the epoch
	epoch   int32
	pointer Pointer
	broken  bool // the Catalog has refused it
}

func (f *fence) Commit(ctx context.Context, next *manifest.Manifest) error {
	ctx, cancel := context.WithTimeout(ctx, catalogTimeout)
	defer cancel()
	l, pointer := f.log, pointerTo(next)
	if err := l.engine.catalog.CommitPointer(ctx, l.id, f.epoch, f.pointer, pointer); err != nil {
		f.broken = errors.Is(err, ErrFenced)
		return err
	}
	f.pointer = pointer
	l.mu.Lock()
	defer l.mu.Unlock()
	l.movePointer(pointer)
	return nil
}

func (f *fence) Sequence(ctx context.Context) (int64, error) { return f.log.committedSequence(ctx) }

// committedSequence reads the log's pointer afresh.
func (l *Log) committedSequence(ctx context.Context) (int64, error) {
	pointers, err := l.engine.catalog.Pointers(ctx)
	pointer, exists := pointers[l.id]
	if err == nil && !exists {
		err = ErrFenced
	}
	return pointer.Sequence, err
}
