package vfs

import (
	"errors"
	"fmt"
	"os"
)

// ErrSync marks a failed fsync. The kernel may have dropped the pages that it
// could not write, so a later fsync that succeeds proves nothing: stop.
var ErrSync = errors.New("fsync failed")

// TempSuffix ends the name of a file that Replace had not finished.
const TempSuffix = ".tmp"

// Sync makes f durable, and marks a failure with [ErrSync].
func Sync(f File) error {
	if err := f.Sync(); err != nil {
		return fmt.Errorf("%w: %w", ErrSync, err)
	}
	return nil
}

// Replace gives path the content data. After a crash the file is the old one
// or the new one, whole; it is the new one once its directory has been synced.
func Replace(fsys FS, path string, data []byte) error {
	temp := path + TempSuffix
	f, err := fsys.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(data, 0); err == nil {
		err = Sync(f)
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = fsys.Rename(temp, path)
	}
	if err != nil {
		return errors.Join(err, fsys.RemoveAll(temp))
	}
	return nil
}
