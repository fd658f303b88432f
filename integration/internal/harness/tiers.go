package harness

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"strconv"
	"strings"
)

// SegmentPerBatch returns topic settings whose index is full, and whose segment
// therefore rolls, after a batch or two. segment.bytes cannot go below 1 MiB.
func SegmentPerBatch() Settings { return SegmentsOf(1) }

// SegmentsOf returns topic settings whose segments roll after n batches, or after
// up to half as many again if they share timestamps.
func SegmentsOf(n int) Settings {
	const timeIndexEntry = 12 // bytes
	return Settings{"segment.index.bytes": strconv.Itoa(n * timeIndexEntry), "index.interval.bytes": "0"}
}

// EvictAtOnce returns topic settings that keep no uploaded segment on disk.
func EvictAtOnce() Settings { return Settings{"local.retention.bytes": "0"} }

// LogDirs returns the broker's log directories.
func (b *Broker) LogDirs() []string {
	return strings.Split(cmp.Or(b.Settings["log.dirs"], filepath.Join(b.Dir, "firn-data")), ",")
}

// PartitionDir returns where a broker with one log directory keeps a partition.
func (b *Broker) PartitionDir(topic string, partition int32) string {
	return filepath.Join(b.LogDirs()[0], fmt.Sprintf("%s-%d", topic, partition))
}

// LocalFiles returns, in order of name, the paths of a partition's files whose
// names match a pattern such as "*.index".
func (b *Broker) LocalFiles(topic string, partition int32, pattern string) []string {
	b.t.Helper()
	var paths []string
	for _, dir := range b.LogDirs() {
		found, err := filepath.Glob(filepath.Join(dir, fmt.Sprintf("%s-%d", topic, partition), pattern))
		must(b.t, "list local files", err)
		paths = append(paths, found...)
	}
	return paths
}

// LocalSegments returns the base offsets of a partition's segments on disk, in
// order. The last is the active one.
func (b *Broker) LocalSegments(topic string, partition int32) []int64 {
	b.t.Helper()
	var bases []int64
	for _, path := range b.LocalFiles(topic, partition, "*.log") {
		bases = append(bases, BaseOffset(path))
	}
	return bases
}

// BaseOffset returns the offset that names a segment's file or object, or -1 if
// the name is of something else.
func BaseOffset(path string) int64 {
	digits, _, _ := strings.Cut(filepath.Base(path), ".")
	base, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		return -1
	}
	return base
}

// AwaitUploaded waits until the bucket holds all of a topic's closed segments.
func (b *Broker) AwaitUploaded(topic string) {
	b.t.Helper()
	Eventually(b.t, "the closed segments of "+topic+" are uploaded", func() error {
		for partition, last := range b.Offsets(topic, LatestTiered) {
			if err := b.uploadedThrough(topic, partition, last); err != nil {
				return err
			}
		}
		return nil
	})
}

func (b *Broker) uploadedThrough(topic string, partition int32, lastTiered int64) error {
	bases := b.LocalSegments(topic, partition)
	if len(bases) == 0 || lastTiered+1 < bases[len(bases)-1] {
		return fmt.Errorf("partition %d is tiered through %d and has segments at %v", partition, lastTiered, bases)
	}
	return nil
}

// AwaitEvicted waits until only a topic's active segments are on disk.
func (b *Broker) AwaitEvicted(topic string) {
	b.t.Helper()
	Eventually(b.t, "the closed segments of "+topic+" have left the disk", func() error {
		for partition := range b.Offsets(topic, Latest) {
			if bases := b.LocalSegments(topic, partition); len(bases) > 1 {
				return fmt.Errorf("partition %d has segments at %v", partition, bases)
			}
		}
		return nil
	})
}

// AwaitCold waits until none of a topic's records is on disk, by the broker's
// word and by its files. That takes a roll of the active segments, so the topic
// needs a short segment.ms; MakeCold does not.
func (b *Broker) AwaitCold(topic string) {
	b.t.Helper()
	b.awaitCold(topic, []*Broker{b})
}

func (e *Endpoint) awaitCold(topic string, brokers []*Broker) {
	e.t.Helper()
	Eventually(e.t, topic+" is cold", func() error {
		local, end := e.Offsets(topic, EarliestLocal), e.Offsets(topic, Latest)
		if !maps.Equal(local, end) {
			return fmt.Errorf("the disk holds offsets from %v to %v", local, end)
		}
		for _, b := range brokers {
			for partition := range end {
				if bases := b.LocalSegments(topic, partition); len(bases) > 0 && bases[0] < end[partition] {
					return fmt.Errorf("partition %d ends at %d and has segments at %v on %s", partition, end[partition], bases, b.Addr)
				}
			}
		}
		return nil
	})
}

// MakeCold has all of a topic rolled, uploaded and evicted, and then puts its
// settings back.
func (b *Broker) MakeCold(topic string) {
	b.t.Helper()
	b.makeCold(topic, []*Broker{b})
}

func (e *Endpoint) makeCold(topic string, brokers []*Broker) {
	e.t.Helper()
	hasty := EvictAtOnce().With(Settings{"segment.ms": "1"})
	own, restore := e.TopicSettings(topic), Settings{}
	for key := range hasty {
		restore[key] = own[key]
	}
	e.AlterTopic(topic, hasty)
	e.awaitCold(topic, brokers)
	e.AlterTopic(topic, restore)
}
