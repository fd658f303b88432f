package local

import (
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"

	"github.com/firn/firn/tier/internal/producer"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/vfs"
)

// checkVersions refuses a directory with a snapshot or an index of aborts in a later
// format, which recovery would rebuild as if it were damaged. A version counts only
// if the file's checksum holds.
func checkVersions(fsys vfs.FS, dir string, found listing, sums abortSums) (err error) {
	for _, name := range found.names() {
		path := filepath.Join(dir, name)
		switch base, suffix, _ := segment.ParseFileName(name); suffix {
		case snapshotSuffix:
			if data := readIfLater(fsys, path, producer.SnapshotVersion); data != nil {
				err = segment.CheckVersion(path, producer.VersionOf(data), producer.SnapshotVersion)
			}
		case segment.AbortIndexSuffix:
			if data := readIfLater(fsys, path, segment.AbortIndexVersion); data != nil && crc32.Checksum(data, segment.Castagnoli) == sums[base] {
				err = segment.CheckVersion(path, int(binary.BigEndian.Uint16(data)), segment.AbortIndexVersion)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readIfLater returns a file whose first two bytes name a version above known, and
// otherwise nil. One that cannot be read is left to recovery, which may not need it.
func readIfLater(fsys vfs.FS, path string, known uint16) []byte {
	f, err := fsys.OpenFile(path, os.O_RDONLY)
	if err != nil {
		return nil
	}
	defer f.Close()
	var version [2]byte
	if _, err := f.ReadAt(version[:], 0); err != nil || binary.BigEndian.Uint16(version[:]) <= known {
		return nil
	}
	data, _ := fsys.ReadFile(path)
	return data
}
