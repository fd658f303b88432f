package local

import (
	"encoding/json"
	"errors"
	"hash/crc32"
	"io/fs"
	"path/filepath"

	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/vfs"
)

const sealVersion = 1

// seal is the part that a directory's JSON files have in common.
type seal struct {
	Version int `json:"version"`
	// Checksum covers the JSON of the whole value with Checksum left out.
	Checksum uint32 `json:"crc32c,omitempty"`
}

// sealed is a pointer to a struct that embeds a seal.
type sealed interface{ ownSeal() *seal }

func (s *seal) ownSeal() *seal { return s }

func encode(v sealed) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err) // Only for a type that JSON cannot hold.
	}
	return data
}

func sum(v sealed) uint32 {
	v.ownSeal().Checksum = 0
	return crc32.Checksum(encode(v), segment.Castagnoli)
}

// writeSealed replaces a file, durably.
func writeSealed(fsys vfs.FS, path string, v sealed) error {
	v.ownSeal().Version = sealVersion
	v.ownSeal().Checksum = sum(v)
	if err := vfs.Replace(fsys, path, encode(v)); err != nil {
		return err
	}
	return fsys.SyncDir(filepath.Dir(path))
}

// readSealed leaves v as it is if there is no such file.
func readSealed(fsys vfs.FS, path string, v sealed) error {
	data, err := fsys.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	err = json.Unmarshal(data, v)
	switch stored := *v.ownSeal(); {
	case stored.Version > sealVersion:
		return segment.CheckVersion(path, stored.Version, sealVersion)
	case err == nil && stored.Checksum != sum(v):
		err = errors.New("wrong checksum")
	}
	if err != nil {
		return &segment.CorruptError{Name: path, Err: err}
	}
	return nil
}
