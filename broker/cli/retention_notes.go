package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/firn/firn/broker/internal/forecast"
	"github.com/firn/firn/retention"
)

// holdWords has, for each hold, its name in a table and what it means.
var holdWords = map[retention.Hold]struct{ name, meaning string }{
	retention.HeldActive:        {"active segment", "a segment is evicted, or compacted in the bucket, only after it has rolled and been uploaded."},
	retention.HeldUncommitted:   {"high watermark", "the in-sync replicas have yet to copy these records, or are too few; see 'firn cluster status'."},
	retention.HeldInTransaction: {"open transaction", "nothing from its first record on is uploaded or compacted until it ends; 'firn tier status' names one that holds back uploads."},
	retention.HeldByStore:       {"store", "uploads fail, and are tried again every few seconds."},
	retention.HeldByRate:        {"rate limit", "uploads wait their turn under remote.log.manager.copy.max.bytes.per.second."},
	retention.HeldForUpload:     {"not uploaded", "a segment leaves the disk only once the bucket holds all of it."},
	retention.HeldForManifest:   {"manifest", "the bucket has these records, but the replica has yet to read the manifest that says so, or to catch up with it."},
	retention.HeldInBucket:      {"in the bucket", "a partition with records in the bucket is compacted only while it uploads; set remote.storage.enable=true on the topic, and not remote.log.copy.disable."},
	retention.HeldForUpgrade:    {"upgrade", "nothing is compacted in the bucket while a registered broker last ran a version that could not read it; upgrade or unregister that broker."},
	retention.HeldForReplica:    {"other replica", "tombstones stay until every replica has compacted past them or, in a tiered topic, evicted them."},
	forecast.HeldByEtcd:         {"etcd", "an upload or a deletion counts only once etcd has recorded it."},
	forecast.HeldNoCleaner:      {"cleaner off", "log.cleaner.enable is false, or log.cleaner.threads is 0."},
}

// holdName falls back on the wire's name for a hold that only a newer broker knows.
func holdName(h retention.Hold) string { return cmp.Or(holdWords[h].name, string(h)) }

// forecastNotes explains the holds among the steps, and what else the table cannot show.
func forecastNotes(f forecast.Topic, steps []partitionStep) (lines []string) {
	var explained []retention.Hold
	for _, s := range steps {
		if words, known := holdWords[s.Hold]; known && !slices.Contains(explained, s.Hold) {
			explained = append(explained, s.Hold)
			lines = append(lines, fmt.Sprintf("Held: %s: %s", words.name, words.meaning))
		}
	}
	if slices.ContainsFunc(steps, func(s partitionStep) bool { return s.Inexact }) {
		lines = append(lines, "At the latest: only the bucket knows how these offsets divide into segments, and it could not be read. The first may be due already.")
	}
	lines = append(lines, faultNotes(f)...)

	var slack int64
	for _, b := range f.Brokers {
		slack = max(slack, b.CheckMillis)
		if b.EtcdError != "" {
			lines = append(lines, problemf("broker %d: %s", b.ID, b.EtcdError))
		}
		if b.ShortBytes > 0 {
			lines = append(lines, fmt.Sprintf("Broker %d is %s short of disk, so it evicts uploaded segments ahead of the local limits.", b.ID, roughSize(b.ShortBytes)))
		}
		for _, s := range b.Settings {
			lines = append(lines, fmt.Sprintf("On broker %d, %s is %s: its defaults differ.", b.ID, s.Name, settingInWords(s.Name, s.Value)))
		}
	}
	if slices.ContainsFunc(steps, func(s partitionStep) bool { return !s.At.IsZero() }) {
		lines = append(lines, fmt.Sprintf("Times hold if nothing more is produced, and are checked every %s.", formatDuration(slack)))
	}
	return lines
}

// faultNotes gives each broker one line, since its partitions mostly fail for one reason.
func faultNotes(f forecast.Topic) (lines []string) {
	failing, first := map[int32][]int32{}, map[int32]string{}
	for _, p := range f.Partitions {
		for _, fault := range p.Faults {
			failing[fault.Broker], first[fault.Broker] = append(failing[fault.Broker], p.Index), cmp.Or(first[fault.Broker], fault.Message)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(failing)) {
		lines = append(lines, problemf("broker %d, %s: %s", id, partitionsNumbered(failing[id]), first[id]))
	}
	return lines
}

// lossWarnings says what supposed changes delete at once, and where that is not known.
// It returns nothing if they are sure to delete nothing.
func lossWarnings(f forecast.Topic, subject string) (lines []string) {
	var deleted, doubtful, compacted stepGroup
	var offsets int64
	for _, p := range f.Partitions {
		for _, s := range p.Losses {
			switch loss := (partitionStep{p.Index, s}); {
			case s.Action == retention.Compact:
				compacted.add(loss)
			case s.Inexact:
				doubtful.add(loss)
			default:
				deleted.add(loss)
				offsets += s.End - s.Start
			}
		}
	}
	if offsets > 0 {
		line := fmt.Sprintf("%s deletes %s (%s) at once and for good, from %s.",
			subject, count(offsets, "record"), roughSize(deleted.bytes), partitionsNumbered(deleted.partitions))
		if !deleted.newest.IsZero() {
			line += " The newest is from " + deleted.newest.Local().Format("2006-01-02 15:04:05 MST") + "."
		}
		lines = append(lines, line)
	}
	if len(doubtful.partitions) > 0 {
		lines = append(lines, fmt.Sprintf("%s may delete up to %s from %s; only the bucket can tell, and it could not be read.",
			subject, roughSize(doubtful.bytes), partitionsNumbered(doubtful.partitions)))
	}
	if len(compacted.partitions) > 0 {
		lines = append(lines, fmt.Sprintf("%s has %s of %s compacted at once: only the latest record of each key stays, and none without a key.",
			subject, roughSize(compacted.bytes), partitionsNumbered(compacted.partitions)))
	}
	if unled := unledPartitions(f); f.Stricter && len(unled) > 0 {
		lines = append(lines, fmt.Sprintf("%s may delete records from %s, for which no leader answered.", subject, partitionsNumbered(unled)))
	}
	for _, b := range f.Brokers {
		if f.Discards && b.Error != "" {
			lines = append(lines, fmt.Sprintf("%s may delete whatever broker %d lacks on disk; it gave no forecast.", subject, b.ID))
		}
	}
	return lines
}
