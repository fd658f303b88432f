package local

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/firn/firn/tier/vfs"
)

const (
	skipFile = "skip.json"
	// skipBytes is the size that the file always has, so that one write replaces it.
	skipBytes = 160
)

// A Skip says that the leader of epoch Own committed the records below End, the last of them
// of Epoch. Its log had none of the epochs between that and Next, nor between Last and Own.
// What other replicas hold of those was never committed, and never will be.
type Skip struct {
	End   int64 `json:"end"`
	Epoch int32 `json:"epoch"`
	Next  int32 `json:"next"`
	Last  int32 `json:"last"`
	Own   int32 `json:"own"`
}

// After returns the end of the skipped epochs that follow a log's last one. That is Last,
// unless the log has lost its tail or gone on.
func (s Skip) After(lastEpoch int32) int32 {
	if lastEpoch == s.Last {
		return s.Own
	}
	return s.Next
}

type storedSkip struct {
	seal
	Skip
}

// RecordedSkip returns the last that a directory has recorded, or the zero Skip if there is
// none that can be read.
func RecordedSkip(fsys vfs.FS, dir string) Skip {
	var stored storedSkip
	if readSealed(fsys, filepath.Join(dir, skipFile), &stored) != nil {
		return Skip{}
	}
	return stored.Skip
}

// RecordSkip replaces what RecordedSkip returns. Like an append, it waits for no fsync.
func (l *Log) RecordSkip(s Skip) error {
	stored := &storedSkip{seal{Version: sealVersion}, s}
	stored.Checksum = sum(stored)
	f, err := l.pool.FS.OpenFile(filepath.Join(l.dir, skipFile), os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(fmt.Appendf(nil, "%-*s", skipBytes, encode(stored)), 0)
	return errors.Join(err, f.Close())
}
