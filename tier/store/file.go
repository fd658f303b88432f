package store

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// fileDriver serves file:// URLs, with a file for each object. All access goes
// through an [os.Root], so not even a symbolic link leads outside. Until the
// first put there is no root, and the bucket reads as empty.
type fileDriver struct {
	root    string
	minFree int64

	rootSynced atomic.Bool
	reserved   atomic.Int64 // what the puts in flight have yet to write
}

// absent reports whether err says that there is no such file, as it also does
// when the path runs through a file.
func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// inRoot calls use with the root open, or does nothing if there is no root.
func (d *fileDriver) inRoot(use func(*os.Root) error) error {
	root, err := os.OpenRoot(d.root)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return permanent{err}
	}
	return errors.Join(use(root), root.Close())
}

// probe checks that the root, or else the nearest directory above it, can be
// written to.
func (d *fileDriver) probe() error {
	for dir := d.root; ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		// The dot makes a file or a dangling link fail.
		if err := unix.Access(dir+"/.", unix.R_OK|unix.W_OK|unix.X_OK); err != nil {
			return &fs.PathError{Op: "access", Path: dir, Err: err}
		}
		return nil
	}
}

func (d *fileDriver) get(_ context.Context, key string, start, _ int64) (extent, error) {
	var f *os.File
	err := d.inRoot(func(root *os.Root) (err error) {
		if f, err = root.Open(key); absent(err) {
			return nil
		}
		return err
	})
	if err != nil {
		return extent{}, err
	}
	if f == nil {
		return extent{}, ErrNotFound
	}
	info, err := f.Stat()
	switch {
	case err != nil:
	case info.IsDir() || strings.HasSuffix(key, tempSuffix):
		err = ErrNotFound
	default:
		_, err = f.Seek(start, io.SeekStart)
	}
	if err != nil {
		_ = f.Close()
		return extent{}, err
	}
	return extent{f, start, info.Size()}, nil
}

// list answers in one page.
func (d *fileDriver) list(ctx context.Context, prefix, _ string, _ int) (page []Object, next string, err error) {
	err = d.walk(ctx, prefix, func(root *os.Root, name string) error {
		if strings.HasSuffix(name, tempSuffix) {
			return nil
		}
		info, err := root.Lstat(name)
		if err == nil {
			page = append(page, Object{Key: name, Size: info.Size(), Modified: info.ModTime()})
		}
		return err
	})
	return page, "", err
}

func (d *fileDriver) uploads(ctx context.Context, prefix string, _ Upload) (page []Upload, next Upload, err error) {
	err = d.walk(ctx, prefix, func(_ *os.Root, name string) error {
		if upload, ok := parseTempName(name); ok {
			page = append(page, upload)
		}
		return nil
	})
	return page, Upload{}, err
}

// walk visits the files whose names begin with prefix, and passes over whatever vanishes meanwhile.
func (d *fileDriver) walk(ctx context.Context, prefix string, visit func(root *os.Root, name string) error) error {
	return d.inRoot(func(root *os.Root) error {
		return fs.WalkDir(root.FS(), path.Dir(prefix), func(name string, entry fs.DirEntry, err error) error {
			attemptOf(ctx).moved()
			if err == nil && entry.Type().IsRegular() && strings.HasPrefix(name, prefix) {
				err = visit(root, name)
			}
			if err != nil && !absent(err) {
				return err
			}
			return ctx.Err()
		})
	})
}

func (d *fileDriver) remove(ctx context.Context, keys []string) ([]string, error) {
	return keys, d.inRoot(func(root *os.Root) error {
		dirs := make(map[string]bool)
		for _, key := range keys {
			info, err := root.Lstat(key)
			if err == nil && !info.IsDir() {
				err = root.Remove(key)
			}
			if err != nil && !absent(err) {
				return err
			}
			dirs[path.Dir(key)] = true
			attemptOf(ctx).moved()
		}
		for dir := range dirs {
			if err := syncDir(root, prune(root, dir)); err != nil {
				return err
			}
		}
		return nil
	})
}

func (d *fileDriver) abort(ctx context.Context, upload Upload) error {
	name := tempName(upload)
	if parsed, _ := parseTempName(name); parsed != upload {
		return nil // No put makes such an id.
	}
	_, err := d.remove(ctx, []string{name})
	return err
}

// prune removes dir and those above it while they are empty, and returns the
// first that remains. The kernel decides what is empty, so a directory is safe
// from the moment that a put has created its temporary file there.
func prune(root *os.Root, dir string) string {
	for ; dir != "."; dir = path.Dir(dir) {
		info, err := root.Lstat(dir)
		if err == nil && info.IsDir() {
			err = root.Remove(dir)
		} else if err == nil {
			break
		}
		if err != nil && !absent(err) {
			break
		}
	}
	return dir
}

// syncDir makes the entries of dir durable, unless it has been pruned.
func syncDir(root *os.Root, dir string) error {
	f, err := root.Open(dir)
	if absent(err) {
		return nil
	}
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
