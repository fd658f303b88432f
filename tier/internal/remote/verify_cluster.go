package remote

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/segment"
)

// A Folder is a partition's directory, as a listing shows it.
type Folder struct {
	// Topic is cut short if it is longer than a key has room for.
	Topic     string
	TopicID   [16]byte
	Partition int32

	Objects, Segments int
	Bytes             int64
}

var folderName = regexp.MustCompile(`^(.+)-([\w-]{22})/(0|[1-9]\d{0,8})/$`)

// Folders lists the directories of one topic or, if its name is empty, of all. It keeps a
// few numbers for each, and passes over what Firn would not have written.
func (b *Bucket) Folders(ctx context.Context, topic string, id [16]byte) (folders []Folder, err error) {
	root := b.root + "topics/"
	dir, index := root, map[string]int{}
	if topic != "" {
		dir = b.topicDir(topic, id)
	}
	for object, err := range b.cfg.Store.List(ctx, dir) {
		if err != nil {
			return nil, err
		}
		cut := strings.LastIndexByte(object.Key, '/') + 1
		path, name := object.Key[len(root):cut], object.Key[cut:]
		if _, ours := manifest.ParseName(name); !ours {
			continue
		}
		i, known := index[path]
		if !known {
			folder, ours := parseFolder(path)
			if !ours {
				continue
			}
			i, index[path], folders = len(folders), len(folders), append(folders, folder)
		}
		f := &folders[i]
		if f.Objects, f.Bytes = f.Objects+1, f.Bytes+object.Size; strings.HasSuffix(name, ".log") {
			f.Segments++
		}
	}
	return folders, nil
}

func parseFolder(path string) (f Folder, ours bool) {
	fields := folderName.FindStringSubmatch(path)
	if fields == nil || len(fields[1]) > maxTopicInKey || strings.Contains(fields[1], "/") {
		return f, false
	}
	id, err := base64.RawURLEncoding.Strict().DecodeString(fields[2])
	if err != nil {
		return f, false
	}
	partition, _ := strconv.Atoi(fields[3]) // The pattern admits only what fits.
	return Folder{Topic: fields[1], TopicID: [16]byte(id), Partition: int32(partition)}, true
}

// CheckGeneration reads the object by which a generation has claimed the bucket.
func (b *Bucket) CheckGeneration(ctx context.Context, generation int32) *Finding {
	key := b.root + "generation/" + strconv.Itoa(int(generation))
	var claim struct {
		Version    int    `json:"version"`
		ClusterID  string `json:"cluster_id"`
		Generation *int32 `json:"generation"`
	}
	data, err := b.get(ctx, key)
	if err == nil {
		sound := json.Unmarshal(data, &claim) == nil && claim.Version > 0 &&
			claim.ClusterID == b.cfg.ClusterID && claim.Generation != nil && *claim.Generation == generation
		if err = segment.CheckVersion(key, claim.Version, generationVersion); err == nil && !sound {
			err = &segment.CorruptError{Name: key, Err: errors.New("it does not name this cluster and generation")}
		}
	}
	if err != nil {
		return &Finding{Key: key, Err: err}
	}
	return nil
}
