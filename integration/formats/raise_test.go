package formats

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// These raise a version in a site's files by one, and keep the checksums right, as a
// later Firn would. They go by docs/storage-formats.md, and by none of Firn's code.
// Each returns the file that it changed.

func crc32c(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

func (s *site) edit(path string, change func([]byte) []byte) string {
	s.t.Helper()
	data, err := os.ReadFile(path)
	harness.Check(s.t, err)
	changed := change(slices.Clone(data))
	if bytes.Equal(changed, data) {
		s.t.Fatalf("found nothing to change in %s", path)
	}
	s.unedited[path] = data
	harness.Check(s.t, os.WriteFile(path, changed, 0o600))
	return path
}

func (s *site) undoEdits() {
	s.t.Helper()
	for path, data := range s.unedited {
		harness.Check(s.t, os.WriteFile(path, data, 0o600))
	}
	clear(s.unedited)
}

// last returns the last file that matches a pattern, in order of name.
func (s *site) last(pattern string) string { return slices.Max(s.files(pattern)) }

var versionInText = regexp.MustCompile(`^(\{"version":|version: )(\d+)`)

func raiseText(data []byte) []byte {
	found := versionInText.FindSubmatch(data)
	if found == nil {
		return data
	}
	version, _ := strconv.Atoi(string(found[2])) // The pattern admits only digits.
	return fmt.Appendf(nil, "%s%d%s", found[1], version+1, data[len(found[0]):])
}

// raiseListing is for a manifest or a page, which has the lowest version that can hold it.
func raiseListing(data []byte) []byte {
	const newest = 2
	return raiseText(versionInText.ReplaceAll(data, fmt.Appendf(nil, "${1}%d", newest)))
}

// raiseEtcd is for etcd's database, whose pages of keys have no checksum.
func raiseEtcd(data []byte) []byte {
	return bytes.ReplaceAll(data, []byte("storageVersion3."), []byte("storageVersion4."))
}

func raiseNumber(data []byte) []byte {
	binary.BigEndian.PutUint16(data, binary.BigEndian.Uint16(data)+1)
	return data
}

var checksumInJSON = regexp.MustCompile(`"crc32c":\d+,`)

// reseal is for checkpoint.json and compaction.json.
func reseal(data []byte) []byte {
	return checksumInJSON.ReplaceAll(data, fmt.Appendf(nil, `"crc32c":%d,`, crc32c(checksumInJSON.ReplaceAll(data, nil))))
}

func raiseSealed(data []byte) []byte { return reseal(raiseText(data)) }

func resealMeta(data []byte) []byte {
	body := data[:len(data)-crc32.Size]
	return binary.BigEndian.AppendUint32(body, crc32c(body))
}

// raiseMeta also serves a key list and the offsets of groups, which begin and end alike.
func raiseMeta(data []byte) []byte {
	raiseNumber(data[len("FMET"):])
	return resealMeta(data)
}

// raiseSnapshotInMeta changes a directory's last .meta object, and the manifest that has its checksum.
func (s *site) raiseSnapshotInMeta(dir string) string {
	const snapshotSizeAt = 30
	listed := func(meta []byte) []byte {
		return fmt.Appendf(nil, `"crc32c":%d`, binary.BigEndian.Uint32(meta[len(meta)-crc32.Size:]))
	}
	return s.edit(s.last(dir+"/*.meta"), func(data []byte) []byte {
		was := listed(data)
		raiseNumber(data[len(data)-crc32.Size-int(binary.BigEndian.Uint32(data[snapshotSizeAt:])):])
		data = resealMeta(data)
		s.edit(s.committedManifest(dir), func(manifest []byte) []byte {
			return s.rewrap(manifest, func(body []byte) []byte { return bytes.Replace(body, was, listed(data), 1) })
		})
		return data
	})
}

func (s *site) raiseSnapshotInManifest(data []byte) []byte {
	return s.rewrap(data, func(body []byte) []byte {
		var manifest struct{ Producers []byte }
		harness.Check(s.t, json.Unmarshal(body, &manifest))
		was := base64.StdEncoding.AppendEncode(nil, manifest.Producers)
		return bytes.Replace(body, was, base64.StdEncoding.AppendEncode(nil, raiseNumber(manifest.Producers)), 1)
	})
}

// rewrap changes a manifest's body.
func (s *site) rewrap(data []byte, change func(body []byte) []byte) []byte {
	var wrapped struct {
		Version int
		Body    json.RawMessage
	}
	harness.Check(s.t, json.Unmarshal(data, &wrapped))
	body := change(wrapped.Body)
	return fmt.Appendf(nil, `{"version":%d,"crc32c":%d,"body":%s}`, wrapped.Version, crc32c(body), body)
}

// raiseAborts changes the checkpoint too, which has the file's checksum.
func (s *site) raiseAborts(path string) string {
	const entryBytes = 34
	return s.edit(path, func(data []byte) []byte {
		was := fmt.Appendf(nil, ":%d", crc32c(data))
		for entry := range slices.Chunk(data, entryBytes) {
			raiseNumber(entry)
		}
		s.edit(filepath.Join(filepath.Dir(path), "checkpoint.json"), func(checkpoint []byte) []byte {
			return reseal(bytes.Replace(checkpoint, was, fmt.Appendf(nil, ":%d", crc32c(data)), 1))
		})
		return data
	})
}

// raiseRecord changes the last record of an internal topic that has this type and id in
// its key. Its versions are Kafka's, of which Firn may read more than it writes, so the
// number at the start of part rises by 100.
func (s *site) raiseRecord(topic string, recordType int16, id string, part func(*kmsg.Record) []byte) string {
	s.t.Helper()
	const checksumAt, checkedFrom = 17, 21
	key := kbin.AppendString(kbin.AppendInt16(nil, recordType), id)
	for _, path := range slices.Backward(s.files("broker-1/" + topic + "-*/*.log")) {
		data, err := os.ReadFile(path)
		harness.Check(s.t, err)
		batches, _ := harness.SplitBatches(data)
		for _, batch := range slices.Backward(batches) {
			for _, r := range s.recordsOf(batch) {
				if bytes.HasPrefix(r.Key, key) {
					part(&r)[1] += 100
					binary.BigEndian.PutUint32(batch.Bytes[checksumAt:], crc32c(batch.Bytes[checkedFrom:]))
					return s.edit(path, func([]byte) []byte { return data })
				}
			}
		}
	}
	s.t.Fatalf("%s has no record of type %d for %s", topic, recordType, id)
	return ""
}

func keyOf(r *kmsg.Record) []byte   { return r.Key }
func valueOf(r *kmsg.Record) []byte { return r.Value }

// recordsOf returns records that share the memory of an uncompressed batch.
func (s *site) recordsOf(batch harness.Batch) []kmsg.Record {
	records, rest := make([]kmsg.Record, batch.NumRecords), batch.Records
	for i := range records {
		harness.Check(s.t, records[i].ReadFrom(rest))
		rest = rest[kbin.VarintLen(records[i].Length)+int(records[i].Length):]
	}
	return records
}

// committedManifest returns the manifest with the highest sequence in a directory.
func (s *site) committedManifest(dir string) string {
	sequence := func(path string) (n int) {
		_, err := fmt.Sscanf(filepath.Base(path), "manifest.%d.%d-", new(int), &n)
		harness.Check(s.t, err)
		return n
	}
	return slices.MaxFunc(s.files(dir+"/manifest.*"), func(a, b string) int { return sequence(a) - sequence(b) })
}
