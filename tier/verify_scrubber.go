package tier

import (
	"context"
	"encoding/json"
	"maps"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/firn/firn/tier/internal/pace"
	"github.com/firn/firn/tier/vfs"
)

const (
	scrubFile    = "scrub.json"
	scrubVersion = 1
)

// scrubber is what an Engine's logs share in looking for damage in the bucket.
type scrubber struct {
	interval atomic.Int64 // a time.Duration
	changed  chan struct{}
	limit    pace.Limiter
	tending  *semaphore.Weighted

	bytes, passes, skipped, damage, mended atomic.Int64

	// hurry is set when the wounds have changed, which are saved without delay.
	hurry  atomic.Bool
	saving sync.Mutex // taken before mu, and before any Log's

	mu             sync.Mutex
	kept           scrubState
	dirty          bool
	started, saved time.Time
	warned         time.Time
	// heard has the keys that readers have reported as lost, and whether each was mended.
	heard map[string]bool
}

// scrubState is the content of scrubFile. It is only advice: without it, the scrub begins
// again and finds the same. Its maps go by a log's directory in the bucket.
type scrubState struct {
	Version int                  `json:"version"`
	Marks   map[string]scrubMark `json:"marks"`
	// Wounds has the offsets of those that hold segments on disk. Of a log that is open,
	// it is only as new as the last save.
	Wounds map[string][]int64 `json:"wounds,omitempty"`
}

// scrubMark is how far this broker has read one log.
type scrubMark struct {
	// Known is when it first led the log with anything in the bucket, and Passed when it
	// last came to the end of a pass.
	Known  time.Time `json:"known"`
	Passed time.Time `json:"passed,omitzero"`
	// [Next, Until) is left of the pass under way. Both are 0 between passes.
	Next  int64 `json:"next,omitempty"`
	Until int64 `json:"until,omitempty"`
	// Fresh is the offset from which objects have not been read back since their upload.
	Fresh int64 `json:"fresh,omitempty"`
}

func newScrubber() *scrubber {
	return &scrubber{changed: make(chan struct{}, 1), tending: semaphore.NewWeighted(maxTended), started: time.Now()}
}

func (s *scrubber) pay(ctx context.Context, bytes int64) error {
	return s.limit.Wait(ctx, time.Now(), max(bytes, minScrubGet))
}

// mayWarn allows a line in the log now and then.
func (s *scrubber) mayWarn() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.warned) < scrubRest {
		return false
	}
	s.warned = time.Now()
	return true
}

func (s *scrubber) markOf(dir string) scrubMark {
	s.mu.Lock()
	defer s.mu.Unlock()
	mark, known := s.kept.Marks[dir]
	if !known {
		mark.Known = time.Now()
		s.kept.Marks[dir], s.dirty = mark, true
	}
	return mark
}

func (s *scrubber) setMark(dir string, mark scrubMark) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kept.Marks[dir], s.dirty = mark, true
}

// woundsOf returns those that a log had when it was last open.
func (s *scrubber) woundsOf(dir string) (wounds []wound) {
	s.mu.Lock()
	defer s.mu.Unlock()
	offsets := s.kept.Wounds[dir]
	for _, offset := range offsets[:min(len(offsets), maxWounds)] {
		wounds = append(wounds, wound{offset: max(offset, 0)})
	}
	return wounds
}

// unheard returns the keys among the cache's faults that are lost, and were not last time.
func (s *scrubber) unheard(faults map[string]error) (keys []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.heard, func(key string, _ bool) bool { return faults[key] == nil })
	for key, err := range faults {
		if _, heard := s.heard[key]; !heard && lost(err) {
			s.heard[key], keys = false, append(keys, key)
		}
	}
	return keys
}

// forgive ends the reports of an object that nobody will ask for again.
func (s *scrubber) forgive(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.heard[key] = true
}

func (s *scrubber) forgiven(key string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.heard[key]
}

func (e *Engine) scrubPath() string { return filepath.Join(e.dirs[0].path, scrubFile) }

func (e *Engine) loadScrub() {
	var state scrubState
	if data, err := e.cfg.FS.ReadFile(e.scrubPath()); err != nil || json.Unmarshal(data, &state) != nil || state.Version != scrubVersion {
		state = scrubState{}
	}
	s := e.scrubber
	s.heard = map[string]bool{}
	s.kept = scrubState{Version: scrubVersion, Marks: map[string]scrubMark{}, Wounds: map[string][]int64{}}
	maps.Copy(s.kept.Marks, state.Marks)
	maps.Copy(s.kept.Wounds, state.Wounds)
}

// saveScrubIfDue saves at doubling intervals, up to scrubTick, so that a process that is
// killed at any age keeps about half of its work at least.
func (e *Engine) saveScrubIfDue() {
	s := e.scrubber
	s.mu.Lock()
	due := s.dirty && time.Since(s.saved) >= min(s.saved.Sub(s.started), scrubTick)
	s.mu.Unlock()
	if due || s.hurry.Load() {
		e.saveScrub()
	}
}

// saveScrub keeps what is known of the logs that are still on this broker.
func (e *Engine) saveScrub() {
	s := e.scrubber
	s.saving.Lock()
	defer s.saving.Unlock()
	stored, wounds := map[string]bool{}, map[string][]int64{}
	hurried := s.hurry.Swap(false)
	for _, id := range e.Stored() {
		stored[e.bucket.PartitionDir(id.Topic, id.TopicID, id.Partition)] = true
	}
	for _, l := range e.openLogs() {
		wounds[l.objects] = l.heldOffsets()
	}

	s.mu.Lock()
	had := len(s.kept.Wounds)
	maps.Copy(s.kept.Wounds, wounds)
	maps.DeleteFunc(s.kept.Wounds, func(dir string, offsets []int64) bool { return !stored[dir] || len(offsets) == 0 })
	maps.DeleteFunc(s.kept.Marks, func(dir string, _ scrubMark) bool { return !stored[dir] })
	changed := s.dirty || hurried && had+len(s.kept.Wounds) > 0
	data, err := json.Marshal(s.kept)
	s.dirty, s.saved = false, time.Now()
	s.mu.Unlock()

	if err == nil && changed && e.Err() == nil {
		err = vfs.Replace(e.cfg.FS, e.scrubPath(), data)
	}
	if err != nil && !e.failOn(err) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.dirty = true // The disk may have room later.
	}
}

func (l *Log) heldOffsets() (offsets []int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, w := range l.wounds {
		if w.holds() {
			offsets = append(offsets, w.offset)
		}
	}
	return offsets
}
