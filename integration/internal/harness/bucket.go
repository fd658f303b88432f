package harness

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/minio/minio-go/v7"
)

// Prefix is where in its bucket a broker is told to write.
const Prefix = "firn"

// Bucket is a bucket on MinIO, seen directly rather than through a broker.
type Bucket struct {
	Name   string
	Driver string
	Server *MinIO

	t T
}

// Settings returns the broker settings that select the bucket. To go through a
// proxy, replace remote.storage.endpoint.
func (b *Bucket) Settings() Settings {
	return Settings{
		"remote.storage.url":        b.Driver + "://" + b.Name + "/" + Prefix,
		"remote.storage.endpoint":   b.Server.URL,
		"remote.storage.region":     Region,
		"remote.storage.access.key": AccessKey,
		"remote.storage.secret.key": SecretKey,
	}
}

// Keys returns the keys of all objects, in order.
func (b *Bucket) Keys() []string {
	b.t.Helper()
	var keys []string
	for object := range b.Server.client.ListObjectsIter(Context(b.t), b.Name, minio.ListObjectsOptions{Recursive: true}) {
		must(b.t, "list "+b.Name, object.Err)
		keys = append(keys, object.Key)
	}
	return keys
}

// TopicKeys returns the keys of a topic's objects, in order.
func (b *Bucket) TopicKeys(topic string) []string {
	b.t.Helper()
	return b.matching(topicPattern(topic))
}

// Segments returns the keys of a partition's .log objects, in order of offset.
func (b *Bucket) Segments(topic string, partition int32) []string {
	b.t.Helper()
	return b.matching(fmt.Sprintf(`%s%d/[^/]*\.log$`, topicPattern(topic), partition))
}

// topicPattern matches a topic's folder, whose name ends in the topic's id.
func topicPattern(topic string) string {
	return `/topics/` + regexp.QuoteMeta(topic) + `-[\w-]{22}/`
}

func (b *Bucket) matching(pattern string) []string {
	b.t.Helper()
	re := regexp.MustCompile(pattern)
	return slices.DeleteFunc(b.Keys(), func(key string) bool { return !re.MatchString(key) })
}

// Uploads returns the keys of the multipart uploads that are neither completed
// nor aborted. MinIO lists only those begun since it started.
func (b *Bucket) Uploads() []string {
	b.t.Helper()
	// MinIO lists every bucket's uploads, and a cluster's folder tells whose they are.
	folder := regexp.MustCompile(`^.*?/[\w-]{22}/`)
	own := map[string]bool{}
	for _, key := range b.Keys() {
		own[folder.FindString(key)] = true
	}
	var keys []string
	for upload := range b.Server.client.ListIncompleteUploads(Context(b.t), b.Name, "", true) {
		must(b.t, "list the uploads of "+b.Name, upload.Err)
		if own[folder.FindString(upload.Key)] {
			keys = append(keys, upload.Key)
		}
	}
	return keys
}

// Get downloads an object.
func (b *Bucket) Get(key string) []byte {
	b.t.Helper()
	data, err := b.TryGet(key)
	must(b.t, "get "+key, err)
	return data
}

// TryGet downloads an object that the broker may have deleted.
func (b *Bucket) TryGet(key string) ([]byte, error) {
	object, err := b.Server.client.GetObject(Context(b.t), b.Name, key, minio.GetObjectOptions{})
	if err != nil {
		return nil, err
	}
	defer object.Close()
	return io.ReadAll(object)
}

// Put writes an object.
func (b *Bucket) Put(key string, data []byte) {
	b.t.Helper()
	_, err := b.Server.client.PutObject(Context(b.t), b.Name, key, bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{})
	must(b.t, "put "+key, err)
}

// Delete removes an object.
func (b *Bucket) Delete(key string) {
	b.t.Helper()
	must(b.t, "delete "+key, b.Server.client.RemoveObject(Context(b.t), b.Name, key, minio.RemoveObjectOptions{}))
}
