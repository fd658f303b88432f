package backup

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/firn/firn/broker/internal/group"
)

// docs/storage-formats.md describes the objects under groups/.
const (
	groupsMagic   = "FOFF"
	groupsVersion = 1
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Damage is an object of offsets that is not as it was written.
type Damage struct{ Key, Reason string }

func (d *Damage) Error() string { return d.Key + " is damaged: " + d.Reason }

// GroupObjects is what this package uses of the tier package's type of that name.
type GroupObjects interface {
	Key(name string) string
	List(ctx context.Context) ([]string, error)
	Get(ctx context.Context, name string) ([]byte, error)
	Put(ctx context.Context, name string, body []byte) error
	Delete(ctx context.Context, doomed func(name string) bool) (int, error)
}

func listGroups(ctx context.Context, objects GroupObjects) (groupsListing, error) {
	names, err := objects.List(ctx)
	return newGroupsListing(names), err
}

func putGroups(ctx context.Context, objects GroupObjects, r rank, copies map[int32]group.Copy) error {
	for _, name := range nameGroups(r, slices.Collect(maps.Keys(copies))) {
		if err := objects.Put(ctx, name.String(), encodeGroups(name, copies)); err != nil {
			return err
		}
	}
	return nil
}

func getGroups(ctx context.Context, objects GroupObjects, name groupsName) (map[int32]group.Copy, error) {
	data, err := objects.Get(ctx, name.String())
	if err != nil {
		return nil, err
	}
	return decodeGroups(objects.Key(name.String()), name, data)
}

func encodeGroups(name groupsName, copies map[int32]group.Copy) []byte {
	b := kbin.AppendString(kbin.AppendInt16([]byte(groupsMagic), groupsVersion), name.String())
	for p := range name.partitions {
		b = kbin.AppendBytes(kbin.AppendInt64(b, copies[p].Taken), copies[p].Batches)
	}
	return binary.BigEndian.AppendUint32(b, crc32.Checksum(b, castagnoli))
}

// decodeGroups returns copies that share data's memory.
func decodeGroups(key string, name groupsName, data []byte) (map[int32]group.Copy, error) {
	end := len(data) - crc32.Size
	if end < 0 || binary.BigEndian.Uint32(data[end:]) != crc32.Checksum(data[:end], castagnoli) {
		return nil, &Damage{key, "its checksum does not hold"}
	}
	r := kbin.Reader{Src: data[:end]}
	switch magic, version := string(r.Span(len(groupsMagic))), r.Int16(); {
	case magic == groupsMagic && version > groupsVersion:
		return nil, fmt.Errorf("%s has format version %d, and this broker reads up to %d: upgrade it", key, version, groupsVersion)
	case magic != groupsMagic || version != groupsVersion || r.String() != name.String():
		return nil, &Damage{key, "it holds another object's bytes"}
	}
	copies := map[int32]group.Copy{}
	for p := range name.partitions {
		copies[p] = group.Copy{Taken: r.Int64(), Batches: r.Bytes()}
	}
	if !r.Ok() || len(r.Src) > 0 {
		return nil, &Damage{key, "it does not hold the partitions that its name lists"}
	}
	return copies, nil
}
