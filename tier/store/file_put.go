package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/firn/firn/tier/vfs"
)

const (
	// tempSuffix ends the name of an object's file until it is whole.
	tempSuffix = ".unfinished"
	copyBytes  = 256 << 10
	// maxCreateRaces bounds how often a put makes its directory anew.
	maxCreateRaces = 100
)

func tempName(upload Upload) string {
	return upload.Key + "." + upload.ID + tempSuffix
}

func parseTempName(name string) (Upload, bool) {
	name, ok := strings.CutSuffix(name, tempSuffix)
	id := path.Ext(name)
	if !ok || id == "" {
		return Upload{}, false
	}
	return Upload{Key: strings.TrimSuffix(name, id), ID: id[1:]}, true
}

func (d *fileDriver) put(_ context.Context, key string, body payload, class Class) error {
	if strings.HasSuffix(key, tempSuffix) {
		return permanent{fmt.Errorf("keys that end in %s are reserved", tempSuffix)}
	}
	root, err := d.createRoot()
	if err != nil {
		return permanent{err}
	}
	defer root.Close()

	space := d.reserve(body.Size())
	defer space.release()
	if class == Bulk {
		if err := d.checkSpace(); err != nil {
			return permanent{err}
		}
	}
	temp := tempName(Upload{Key: key, ID: rand.Text()})
	if err = writeTemp(root, temp, io.TeeReader(body, space), body.Size()); err == nil {
		err = root.Rename(temp, key)
	}
	if err != nil {
		_ = root.Remove(temp) // If it stays, Unfinished lists it.
		prune(root, path.Dir(key))
		return err
	}
	// Every level is synced, as the put that created one may not have got so far.
	for dir := key; dir != "."; {
		dir = path.Dir(dir)
		if err := syncDir(root, dir); err != nil {
			return err
		}
	}
	return nil
}

// createRoot opens the root, having made it and the path to it durable.
func (d *fileDriver) createRoot() (*os.Root, error) {
	if d.rootSynced.Load() {
		if root, err := os.OpenRoot(d.root); !errors.Is(err, fs.ErrNotExist) {
			return root, err
		}
		d.rootSynced.Store(false)
	}
	if err := os.MkdirAll(d.root, 0o755); err != nil {
		return nil, err
	}
	for dir := d.root; dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
		if unix.Access(dir, unix.R_OK|unix.W_OK) != nil {
			break // Nothing was created here.
		}
		f, err := os.Open(dir)
		if err == nil {
			err = errors.Join(f.Sync(), f.Close())
		}
		if err != nil {
			return nil, err
		}
	}
	d.rootSynced.Store(true)
	return os.OpenRoot(d.root)
}

func writeTemp(root *os.Root, name string, body io.Reader, size int64) error {
	f, err := createTemp(root, name)
	if err != nil {
		return err
	}
	// The wrapper hides the file's ReadFrom, which would use a small buffer.
	if _, err = io.CopyBuffer(struct{ io.Writer }{f}, body, make([]byte, min(size+1, copyBytes))); err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// createTemp makes the file and its directories. A delete, perhaps another
// broker's, can prune those in between, which no lock here could prevent.
func createTemp(root *os.Root, name string) (f *os.File, err error) {
	for range maxCreateRaces {
		if err = root.MkdirAll(path.Dir(name), 0o755); err == nil {
			f, err = root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		}
		if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) {
			break
		}
	}
	return f, err
}

// checkSpace fails if the puts in flight would leave too little of the disk.
func (d *fileDriver) checkSpace() error {
	reserved := d.reserved.Load() // first, so that no byte is missed by both
	usage, err := vfs.OS{}.Usage(d.root)
	if err != nil {
		return err
	}
	if usage.Free-reserved < d.minFree {
		return fmt.Errorf("%w: storing %s of the %s free would leave less than log.dirs.min.free.bytes (%s)", syscall.ENOSPC,
			humanize.IBytes(uint64(reserved)), humanize.IBytes(uint64(usage.Free)), humanize.IBytes(uint64(d.minFree)))
	}
	return nil
}

// reservation is one put's share of fileDriver.reserved. It shrinks by what is
// written to it, as those bytes begin to show in the disk's own figure.
type reservation struct {
	driver *fileDriver
	left   int64
}

func (d *fileDriver) reserve(size int64) *reservation {
	d.reserved.Add(size)
	return &reservation{driver: d, left: size}
}

func (r *reservation) Write(p []byte) (int, error) {
	r.left -= int64(len(p))
	r.driver.reserved.Add(-int64(len(p)))
	return len(p), nil
}

func (r *reservation) release() { r.driver.reserved.Add(-r.left) }
