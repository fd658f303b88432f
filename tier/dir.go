package tier

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/firn/firn/tier/internal/local"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/vfs"
)

var (
	partitionName = regexp.MustCompile(`^([a-zA-Z0-9._-]+)-(0|[1-9]\d{0,8})$`)
	trashName     = regexp.MustCompile(`^[0-9a-f]{16}\.deleted$`)
)

// logDir is one of the log directories, locked.
type logDir struct {
	fs    vfs.FS
	path  string
	lock  io.Closer
	stamp stamp // guarded by Engine.stamping once the Engine has joined
	clean int64 // the process that had stopped cleanly, or 0
	// reconciled is set, under the same guard, once the stamp has no more use for Kept.
	reconciled bool
	space

	// found holds the logs that were there at the start, and litter the paths
	// of what a crash left half made or half removed.
	found  []ID
	litter []string
	// remnants are those that were there at the start.
	remnants []*remnant
}

// openDir changes nothing in a directory that exists.
func openDir(fsys vfs.FS, path string) (*logDir, error) {
	d := &logDir{fs: fsys, path: path}
	err := fsys.MkdirAll(path)
	if err == nil {
		d.lock, err = fsys.Lock(path)
	}
	if errors.Is(err, vfs.ErrLocked) {
		return nil, fmt.Errorf("log dir %s is in use: stop the broker that has it, or give this one its own log.dirs", path)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use %s as a log dir (check log.dirs and its permissions): %w", path, err)
	}
	if d.stamp, err = readStamp(fsys, path); err == nil {
		d.clean, err = readClean(fsys, path), d.scan()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot use log dir %s: %w", path, err), d.lock.Close())
	}
	return d, nil
}

func (d *logDir) scan() error {
	entries, err := d.fs.ReadDir(d.path)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if e.Name() == "meta.properties" {
			return errors.New("it is Apache Kafka's, and Firn leaves it as it is: set log.dirs to another directory")
		}
	}
	for _, e := range entries {
		path, name := filepath.Join(d.path, e.Name()), partitionName.FindStringSubmatch(e.Name())
		switch {
		case trashName.MatchString(e.Name()):
			d.litter = append(d.litter, path)
		case remnantName.MatchString(e.Name()):
			d.remnants = append(d.remnants, d.remnantAt(e.Name()))
		case name == nil || e.Type().IsRegular():
		case d.stamp.ClusterID == "":
			return fmt.Errorf("it holds %s, which looks like a partition, but no %s: set log.dirs to an empty directory", e.Name(), identityFile)
		default:
			topicID, err := local.TopicID(d.fs, path)
			if errors.Is(err, local.ErrUnborn) {
				d.litter = append(d.litter, path)
				continue
			}
			if errors.Is(err, segment.ErrLaterFormat) {
				return err
			}
			if err != nil {
				return fmt.Errorf("cannot tell which topic %s belongs to (restore the file, or move the directory away): %w", e.Name(), err)
			}
			index, _ := strconv.Atoi(name[2]) // The pattern admits only what fits.
			d.found = append(d.found, ID{Topic: name[1], TopicID: topicID, Partition: int32(index)})
		}
	}
	return nil
}

// claim marks the directory as in use and, if it is new or a restore has kept it,
// records its owner.
func (d *logDir) claim(c Cluster, node int32) error {
	// The last process may have died before the new name of a dropped log was durable.
	// A power cut would then bring it back half removed.
	if err := d.fs.SyncDir(d.path); err != nil {
		return err
	}
	for _, path := range append(d.litter, filepath.Join(d.path, cleanFile)) {
		if err := d.fs.RemoveAll(path); err != nil {
			return err
		}
	}
	if s := d.stamp; s.ClusterID != "" {
		if s.Generation == c.Generation {
			return d.fs.SyncDir(d.path)
		}
		// Revisions of two generations do not compare.
		d.stamp.Kept, d.stamp.Generation, d.stamp.Seen = s.era(), c.Generation, c.Revision
		return d.stamp.write(d.fs, d.path)
	}
	// The directory, and any of its parents, may be as new as the stamp. One
	// that cannot be opened is not.
	for path := d.path; path != filepath.Dir(path); path = filepath.Dir(path) {
		if err := d.fs.SyncDir(filepath.Dir(path)); errors.Is(err, vfs.ErrSync) {
			return err
		}
	}
	d.stamp = stamp{Version: dirVersion, ClusterID: c.ID, Generation: c.Generation, NodeID: node, DirectoryID: d.stamp.DirectoryID, Seen: c.Revision}
	return d.stamp.write(d.fs, d.path)
}

func (d *logDir) pathOf(id ID) string { return filepath.Join(d.path, id.String()) }

// trashPath returns a name under which a directory is never opened again.
func (d *logDir) trashPath() string { return filepath.Join(d.path, manifest.Nonce()+".deleted") }

// strayPath returns a name under which a directory is kept and not opened.
func (d *logDir) strayPath(id ID) string {
	return filepath.Join(d.path, fmt.Sprintf("%.200s-%d.%s.stray", id.Topic, id.Partition, base64.RawURLEncoding.EncodeToString(id.TopicID[:])))
}

// move takes a log's directory out of use in one step, whatever it holds.
func (d *logDir) move(from, to string) error {
	if err := d.fs.Rename(from, to); err != nil {
		return err
	}
	return d.fs.SyncDir(d.path)
}

// gut removes a log's batches, and leaves the rest to say whose they were.
func (d *logDir) gut(id ID) error {
	entries, err := d.fs.ReadDir(d.pathOf(id))
	for _, e := range entries {
		if filepath.Ext(e.Name()) == segment.LogSuffix {
			err = errors.Join(err, d.fs.RemoveAll(filepath.Join(d.pathOf(id), e.Name())))
		}
	}
	return err
}
