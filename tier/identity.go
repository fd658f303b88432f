package tier

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/segment"
	"github.com/firn/firn/tier/vfs"
)

const (
	identityFile = "firn.json"
	// cleanFile is apart from it so that a start on a full disk, which must take
	// back the claim of a clean stop, needs no space.
	cleanFile = "clean-stop"
	// dirVersion is the version of everything in a log directory.
	dirVersion = 1
)

// Formats returns the newest version that this package reads of each format
// that it keeps in the bucket.
func Formats() map[string]int {
	return map[string]int{"manifest": manifest.Version, "segment": segment.MetaVersion}
}

// Identity is whom an Engine's directories belonged to when it opened them.
type Identity struct {
	// ClusterID is empty if every directory is new.
	ClusterID string
	// Generation is the latest of any directory.
	Generation int32
	// Directories holds the random id of each directory.
	Directories []string
	// CleanStart is what the last Engine on these directories was closed
	// with. It is 0 after a crash, or if any directory is new.
	CleanStart int64
	// Seen is, in each field, the highest that any directory has recorded.
	Seen Revision
}

// stamp is the content of a log directory's identityFile.
type stamp struct {
	Version     int      `json:"version"`
	ClusterID   string   `json:"cluster_id"`
	Generation  int32    `json:"generation"`
	NodeID      int32    `json:"node_id"`
	DirectoryID string   `json:"directory_id"`
	Seen        Revision `json:"seen"`
	// Kept is what the directory had seen before a restore kept it, until its logs have
	// been held against the restored cluster.
	Kept era `json:"kept,omitzero"`
}

// era is a state of a cluster's topics.
type era struct {
	Generation int32 `json:"generation"`
	Topics     int64 `json:"topics"`
}

func (e era) compare(other era) int {
	return cmp.Or(cmp.Compare(e.Generation, other.Generation), cmp.Compare(e.Topics, other.Topics))
}

// era returns the state that the directory's logs were last made to match.
func (s stamp) era() era { return cmp.Or(s.Kept, era{s.Generation, s.Seen.Topics}) }

// readStamp returns a stamp with only a new directory id if dir has none.
func readStamp(fsys vfs.FS, dir string) (s stamp, err error) {
	path := filepath.Join(dir, identityFile)
	data, err := fsys.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return stamp{DirectoryID: manifest.Nonce() + manifest.Nonce()}, nil
	}
	if err != nil {
		return s, err
	}
	switch err = json.Unmarshal(data, &s); {
	case s.Version > dirVersion:
		return s, fmt.Errorf("it has format version %d, and this broker reads up to %d: upgrade the broker", s.Version, dirVersion)
	case err == nil && (s.Version < 1 || s.ClusterID == "" || s.DirectoryID == ""):
		err = errors.New("a field is missing")
	}
	if err != nil {
		return s, &segment.CorruptError{Name: path, Err: err}
	}
	return s, nil
}

func (s stamp) write(fsys vfs.FS, dir string) error {
	data, err := json.Marshal(s)
	if err == nil {
		err = vfs.Replace(fsys, filepath.Join(dir, identityFile), append(data, '\n'))
	}
	if err != nil {
		return err
	}
	return fsys.SyncDir(dir)
}

// readClean returns the process that last stopped cleanly in dir, or 0.
func readClean(fsys vfs.FS, dir string) int64 {
	data, _ := fsys.ReadFile(filepath.Join(dir, cleanFile))
	start, _ := strconv.ParseInt(string(data), 10, 64) // Whatever is in doubt is unclean.
	return start
}

func writeClean(fsys vfs.FS, dir string, start int64) error {
	if err := vfs.Replace(fsys, filepath.Join(dir, cleanFile), strconv.AppendInt(nil, start, 10)); err != nil {
		return err
	}
	return fsys.SyncDir(dir)
}

// identify makes sure that dirs belong together, and to the node.
func identify(dirs []*logDir, node int32) (Identity, error) {
	id := Identity{CleanStart: dirs[0].clean}
	var first *logDir
	owners := map[string]*logDir{}
	for _, d := range dirs {
		s := d.stamp
		if twin := owners[s.DirectoryID]; twin != nil {
			return id, fmt.Errorf("log dir %s is a copy of %s: take one of them out of log.dirs", d.path, twin.path)
		}
		owners[s.DirectoryID] = d
		id.Directories = append(id.Directories, s.DirectoryID)
		id.Seen = Revision{Topics: max(id.Seen.Topics, s.Seen.Topics), Latest: max(id.Seen.Latest, s.Seen.Latest)}
		if d.clean != id.CleanStart {
			id.CleanStart = 0
		}
		switch {
		case s.ClusterID == "":
		case s.NodeID != node:
			return id, fmt.Errorf("log dir %s belongs to broker %d, and this is broker %d: set node.id=%d, or log.dirs to this broker's own directories",
				d.path, s.NodeID, node, s.NodeID)
		case first == nil:
			first, id.ClusterID, id.Generation = d, s.ClusterID, s.Generation
		case s.ClusterID != id.ClusterID:
			return id, fmt.Errorf("log dir %s belongs to cluster %s, but %s to cluster %s: check log.dirs", d.path, s.ClusterID, first.path, id.ClusterID)
		default:
			// Join judges each. A crash may have come while a restore's were being stamped.
			id.Generation = max(id.Generation, s.Generation)
		}
	}
	return id, nil
}
