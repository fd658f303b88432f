package tier

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/firn/firn/tier/internal/compact"
	"github.com/firn/firn/tier/internal/manifest"
	"github.com/firn/firn/tier/internal/remote"
	"github.com/firn/firn/tier/store"
)

const (
	// segmentsAtOnce are verified, each with a block in memory.
	segmentsAtOnce = 32
	// objectsAtOnce bounds the listings in memory, at about 100 bytes an object, unless
	// one log has more. A log counts as leastObjects at least.
	objectsAtOnce = 256_000
	leastObjects  = objectsAtOnce / 32
	// findingsKept bounds those of one log.
	findingsKept = 100
)

// A StoredLog is a log that has objects in the bucket, listed by a manifest or not.
type StoredLog struct {
	// ID has no more of the topic's name than a key has room for.
	ID                ID
	Objects, Segments int
	Bytes             int64
}

// StoredLogs lists those of a topic or, if its name is empty, of all, in no order.
func (r *ArchiveReader) StoredLogs(ctx context.Context, topic string, topicID [16]byte) ([]StoredLog, error) {
	folders, err := r.bucket.Folders(ctx, topic, topicID)
	logs := make([]StoredLog, len(folders))
	for i, f := range folders {
		logs[i] = StoredLog{ID{f.Topic, f.TopicID, f.Partition}, f.Objects, f.Segments, f.Bytes}
	}
	return logs, err
}

// A Verification says how to verify logs, and counts what has been done.
type Verification struct {
	// Deep has every block and batch read. Otherwise only their size is checked.
	Deep bool
	// Grace is for how long an object that nothing lists may be work in progress.
	Grace time.Duration
	// Patience is how long a log's first upload may take to get its manifest.
	Patience time.Duration

	// Segments have been checked so far, and hold Bytes.
	Segments, Bytes atomic.Int64
}

// VerifiedLog is what a Verification has found of one log.
type VerifiedLog struct {
	ID ID
	// These are those of the manifest that was checked, and zero if there is none.
	Start, End int64
	Segments   int
	Bytes      int64
	// Findings are the first by offset. Lost and Unchecked count all, of either sort.
	Findings        []Finding
	Lost, Unchecked int
	Orphans         Orphans
}

// Problem is what is wrong with an object.
type Problem string

// The problems. Unchecked says nothing about the object: the store failed, or it is in a later format.
const (
	Missing   Problem = "missing"
	Damaged   Problem = "damaged"
	Gap       Problem = "gap"
	Unchecked Problem = "unchecked"
)

// A Finding is an object with a problem.
type Finding struct {
	Problem Problem
	Key     string
	// Kind is segment, index, keys, page, manifest or generation, or partition for a directory.
	Kind string
	// The offsets that it stands in the way of lie in [From, To), unless it is a manifest or
	// a whole directory, for which both are 0.
	From, To int64
	Err      error
}

// Orphans are objects that nothing has listed for longer than the grace. They cost only space.
type Orphans struct {
	Objects int
	Bytes   int64
	// Keys are the first few.
	Keys []string
	// Beyond is set if a segment among them begins at or above the tiered end. An upload that
	// was cut short leaves one, but so does the loss of the newest manifest.
	Beyond bool
}

// Verify holds each log's objects against its highest manifest, many at a time, and returns
// what it finds in the order of logs. It raises no false alarm beside a running cluster,
// unless that deletes the topic. It fails only if ctx ends.
func (r *ArchiveReader) Verify(ctx context.Context, logs []StoredLog, v *Verification) ([]VerifiedLog, error) {
	audit := remote.Audit{
		Deep: v.Deep, Grace: v.Grace, Patience: v.Patience, Slots: semaphore.NewWeighted(segmentsAtOnce), CheckKeys: checkKeys,
		Checked: func(e manifest.Entry) {
			v.Segments.Add(1)
			v.Bytes.Add(e.Bytes)
		},
	}
	verified, memory := make([]VerifiedLog, len(logs)), semaphore.NewWeighted(objectsAtOnce)
	var audits sync.WaitGroup
	for i, l := range logs {
		weight := int64(min(max(l.Objects, leastObjects), objectsAtOnce))
		if memory.Acquire(ctx, weight) != nil {
			break
		}
		audits.Go(func() {
			defer memory.Release(weight)
			verified[i] = summarize(l.ID, r.bucket.Verify(ctx, r.bucket.PartitionDir(l.ID.Topic, l.ID.TopicID, l.ID.Partition), audit))
		})
	}
	if audits.Wait(); ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return verified, nil
}

// VerifyGeneration returns nil if the object by which a generation has claimed the bucket is sound.
func (r *ArchiveReader) VerifyGeneration(ctx context.Context, generation int32) *Finding {
	if f := r.bucket.CheckGeneration(ctx, generation); f != nil {
		return &Finding{Problem: problemOf(f.Err), Key: f.Key, Kind: "generation", Err: f.Err}
	}
	return nil
}

func checkKeys(key string, e manifest.Entry, m *manifest.Manifest, data []byte) error {
	_, err := compact.DecodeList(key, e.Name, m.Compaction.Salt, data)
	return err
}

func summarize(id ID, v remote.Verdict) VerifiedLog {
	l := VerifiedLog{ID: id, Orphans: Orphans(v.Orphans)}
	if m := v.Manifest; m != nil {
		sum := m.Entries.Sum()
		l.Start, l.End, l.Segments, l.Bytes = m.Start, max(m.Start, m.End), sum.Segments, sum.Bytes
	}
	for _, f := range v.Findings {
		count := &l.Lost
		if !remote.Lost(f.Err) {
			count = &l.Unchecked
		}
		if *count++; *count <= findingsKept {
			l.Findings = append(l.Findings, Finding{problemOf(f.Err), f.Key, kindOf(f), f.From, f.To, f.Err})
		}
	}
	return l
}

func problemOf(err error) Problem {
	switch {
	case errors.Is(err, remote.ErrGap):
		return Gap
	case errors.Is(err, store.ErrNotFound):
		return Missing
	case remote.Lost(err):
		return Damaged
	}
	return Unchecked
}

func kindOf(f remote.Finding) string {
	switch {
	case strings.HasSuffix(f.Key, "/"):
		return "partition"
	case f.Entry.Name == "":
		return "manifest"
	case f.Entry.IsPage():
		return "page"
	case strings.HasSuffix(f.Key, f.Entry.Log()):
		return "segment"
	case strings.HasSuffix(f.Key, f.Entry.Meta()):
		return "index"
	}
	return "keys"
}
