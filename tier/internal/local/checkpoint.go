package local

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/firn/firn/tier/internal/epoch"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/vfs"
)

const checkpointFile = "checkpoint.json"

// checkpoint is the point up to which everything is durable: batches, indexes,
// aborts and the producer snapshot. Recovery begins there.
type checkpoint struct {
	seal
	Synced segment.Mark  `json:"synced"`
	Epochs epoch.History `json:"epochs"`
	// Committed is the high watermark, as far as Synced: what follows that could
	// be lost, and other records take its offsets.
	Committed int64     `json:"highWatermark,omitempty"`
	Aborts    abortSums `json:"aborts,omitempty"`
	// Closing holds the last stable offset back for markers that were not yet committed.
	Closing []closure `json:"closing,omitempty"`
}

func writeCheckpoint(fsys vfs.FS, dir string, c checkpoint) error {
	// The files that it vouches for must be in the directory before it is.
	if err := fsys.SyncDir(dir); err != nil {
		return err
	}
	return writeSealed(fsys, filepath.Join(dir, checkpointFile), &c)
}

// readCheckpoint returns the zero checkpoint if the log has none yet.
func readCheckpoint(fsys vfs.FS, dir string) (c checkpoint, err error) {
	err = readSealed(fsys, filepath.Join(dir, checkpointFile), &c)
	if damage, ok := errors.AsType[*segment.CorruptError](err); ok {
		damage.Err = fmt.Errorf("%w (if it is deleted, the next start rebuilds it)", damage.Err)
	}
	return c, err
}
