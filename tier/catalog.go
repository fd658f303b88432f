package tier

import (
	"context"
	"errors"
	"fmt"

	"github.com/firn/firn/tier/internal/manifest"
)

// ErrFenced is a Catalog's answer to a leader whose epoch is over.
var ErrFenced = errors.New("another leader has taken over")

// ID names a log.
type ID struct {
	Topic     string
	TopicID   [16]byte
	Partition int32
}

// String returns the name of the log's directory.
func (id ID) String() string { return fmt.Sprintf("%s-%d", id.Topic, id.Partition) }

// Pointer names a log's committed manifest. It is zero until the first commit.
type Pointer struct {
	Manifest  string
	Sequence  int64
	End       int64 // the tiered end, exclusive
	LastEpoch int32 // the leader epoch that wrote End-1
	// Bytes and Newest sum the manifest up, so that retention can go on while
	// the bucket is out of reach. Newest is in milliseconds.
	Bytes  int64
	Newest int64
}

func pointerTo(m *manifest.Manifest) Pointer {
	sum := m.Entries.Sum()
	return Pointer{
		Manifest: m.Name, Sequence: m.Sequence, End: m.End, LastEpoch: m.Epochs.Last(),
		Bytes: sum.Bytes, Newest: max(sum.Newest, sum.Written),
	}
}

// State is what the cluster has agreed about a log, as of one moment.
type State struct {
	Epoch int32
	// Leader is set if this broker leads the log in Epoch.
	Leader  bool
	Start   int64
	Pointer Pointer
}

// Catalog is the cluster's record of its logs. Its calls may wait until their
// contexts end.
type Catalog interface {
	// CommitPointer replaces prev with next, if epoch is still the log's leader
	// epoch. It returns nil if the pointer is next, even from an earlier call.
	// After an error other than ErrFenced the outcome is unknown.
	CommitPointer(ctx context.Context, id ID, epoch int32, prev, next Pointer) error
	// CommitStart raises the log start, under the same fence.
	CommitStart(ctx context.Context, id ID, epoch int32, start int64) error
	// Pointers reads afresh the pointer of every log in the cluster.
	Pointers(ctx context.Context) (map[ID]Pointer, error)
	// AwaitDescription returns once the bucket describes the log's topic.
	AwaitDescription(ctx context.Context, id ID) error
}
