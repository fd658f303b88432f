package local

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path/filepath"

	"github.com/firn/firn/tier/internal/epoch"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/vfs"
)

const (
	checkpointFile    = "checkpoint.json"
	checkpointVersion = 1
)

// checkpoint is the point up to which everything is durable: batches, indexes
// and the producer snapshot. Recovery begins there.
type checkpoint struct {
	Version int           `json:"version"`
	Synced  segment.Mark  `json:"synced"`
	Epochs  epoch.History `json:"epochs"`
	// Committed is the high watermark, as far as Synced: what follows that could
	// be lost, and other records take its offsets.
	Committed int64 `json:"highWatermark,omitempty"`
	// Checksum covers the JSON of this value with Checksum left out.
	Checksum uint32 `json:"crc32c,omitempty"`
}

func (c checkpoint) encode() []byte {
	data, err := json.Marshal(c)
	if err != nil {
		panic(err) // Only for a type that JSON cannot hold.
	}
	return data
}

func (c checkpoint) sum() uint32 {
	c.Checksum = 0
	return crc32.Checksum(c.encode(), segment.Castagnoli)
}

func writeCheckpoint(fsys vfs.FS, dir string, c checkpoint) error {
	// The files that it vouches for must be in the directory before it is.
	if err := fsys.SyncDir(dir); err != nil {
		return err
	}
	c.Version = checkpointVersion
	c.Checksum = c.sum()
	if err := vfs.Replace(fsys, filepath.Join(dir, checkpointFile), c.encode()); err != nil {
		return err
	}
	return fsys.SyncDir(dir)
}

// readCheckpoint returns the zero checkpoint if the log has none yet.
func readCheckpoint(fsys vfs.FS, dir string) (c checkpoint, err error) {
	path := filepath.Join(dir, checkpointFile)
	data, err := fsys.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return checkpoint{}, nil
	}
	if err != nil {
		return checkpoint{}, err
	}
	switch err = json.Unmarshal(data, &c); {
	case c.Version > checkpointVersion:
		return checkpoint{}, fmt.Errorf("%s has format version %d, and this broker reads up to %d: upgrade it", path, c.Version, checkpointVersion)
	case err == nil && c.Checksum != c.sum():
		err = errors.New("wrong checksum")
	}
	if err != nil {
		return checkpoint{}, &segment.CorruptError{Name: path, Err: fmt.Errorf("%w (if it is deleted, the next start rebuilds it)", err)}
	}
	return c, nil
}
