package local

import (
	"errors"
	"path/filepath"

	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/vfs"
)

// startFile keeps a copy of the log start, for the day that the cluster's own is lost. It may
// lag, and recovery does not read it.
const startFile = "start.json"

type storedStart struct {
	seal
	Start int64 `json:"start"`
}

// RecordedStart returns an offset that the log start of a directory has reached, or 0.
func RecordedStart(fsys vfs.FS, dir string) (int64, error) {
	var stored storedStart
	err := readSealed(fsys, filepath.Join(dir, startFile), &stored)
	if _, damaged := errors.AsType[*segment.CorruptError](err); damaged {
		return 0, nil
	}
	return stored.Start, err
}

// RecordStart durably raises what RecordedStart returns.
func (l *Log) RecordStart(start int64) error {
	return l.withDisk(func() error {
		if recorded, err := RecordedStart(l.pool.FS, l.dir); err != nil || recorded >= start {
			return err
		}
		return writeSealed(l.pool.FS, filepath.Join(l.dir, startFile), &storedStart{Start: start})
	})
}
