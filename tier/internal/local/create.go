package local

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/firn/firn/tier/internal/epoch"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/vfs"
)

// The file that names a partition directory's topic is Kafka's.
const (
	idFile   = "partition.metadata"
	idPrefix = "version: 0\ntopic_id: "
)

// ErrUnborn means that a directory's creation was cut short: it has no topic
// id and no record.
var ErrUnborn = errors.New("the partition directory was never completed")

// Origin is the state that a new log begins from.
type Origin struct {
	Offset int64
	Epochs epoch.History
	// Producers is the producer snapshot at Offset, if there is one.
	Producers []byte
}

// Create makes a partition directory for Open. The topic id goes in last, so a
// directory that has one is whole. It takes the place of an unborn directory,
// and refuses any other with [fs.ErrExist].
func Create(pool *segment.Pool, dir string, topicID [16]byte, origin Origin) error {
	fsys := pool.FS
	if err := makeEmpty(fsys, dir); err != nil {
		return err
	}
	first := segment.New(pool, dir, origin.Offset)
	err := first.Create()
	first.Close()
	if err == nil && origin.Producers != nil {
		err = vfs.Replace(fsys, snapshotPath(dir, origin.Offset), origin.Producers)
	}
	if err == nil && origin.Offset > 0 {
		err = writeCheckpoint(fsys, dir, checkpoint{Synced: first.Mark(), Epochs: origin.Epochs, Committed: origin.Offset})
	}
	if err == nil {
		err = vfs.Replace(fsys, filepath.Join(dir, idFile), []byte(idPrefix+base64.RawURLEncoding.EncodeToString(topicID[:])))
	}
	if err != nil {
		return errors.Join(err, fsys.RemoveAll(dir))
	}
	return errors.Join(fsys.SyncDir(dir), fsys.SyncDir(filepath.Dir(dir)))
}

func makeEmpty(fsys vfs.FS, dir string) error {
	if err := fsys.MkdirAll(dir); err != nil {
		return err
	}
	found, err := list(fsys, dir)
	if err != nil || len(found.files) == 0 {
		return err
	}
	if !found.unused() {
		return &fs.PathError{Op: "create a partition in", Path: dir, Err: fs.ErrExist}
	}
	for name := range found.files {
		if err := fsys.RemoveAll(filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return fsys.SyncDir(dir)
}

// TopicID returns the id that a partition directory was created with.
func TopicID(fsys vfs.FS, dir string) ([16]byte, error) {
	path := filepath.Join(dir, idFile)
	data, err := fsys.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if found, listErr := list(fsys, dir); listErr == nil && found.unused() {
			err = ErrUnborn
		}
	}
	if err != nil {
		return [16]byte{}, err
	}
	var version int
	_, _ = fmt.Sscanf(string(data), "version: %d", &version) // Without one, it names no id either.
	if err := segment.CheckVersion(path, version, 0); err != nil {
		return [16]byte{}, err
	}
	id, err := base64.RawURLEncoding.DecodeString(strings.TrimSpace(strings.TrimPrefix(string(data), idPrefix)))
	if err != nil || len(id) != 16 {
		return [16]byte{}, &segment.CorruptError{Name: path, Err: fmt.Errorf("%q names no topic id", data)}
	}
	return [16]byte(id), nil
}
