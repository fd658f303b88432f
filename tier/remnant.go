package tier

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/firn/firn/tier/internal/local"
)

// copyPatience is how long a copy stands still before people are told of the remnant.
const copyPatience = 10 * time.Second

var remnantName = regexp.MustCompile(`^.+-(\d{1,9})\.([\w-]{22})\.(\d{1,19})\.damaged$`)

// remnant is the directory of a damaged log that has begun again. It is kept while the
// log is copied, as the leader's may be damaged too, in a place where this one is sound.
type remnant struct {
	home      *logDir
	path      string
	topicID   [16]byte
	partition int32
	// end is exclusive. If the log could not be opened, it is where the last segment begins.
	end int64

	// Where the copy stands, and since when. They belong to tendRemnants.
	reached int64
	since   time.Time
}

func (d *logDir) remnantOf(id ID, end int64) *remnant {
	name := fmt.Sprintf("%.180s-%d.%s.%d.damaged", id.Topic, id.Partition, base64.RawURLEncoding.EncodeToString(id.TopicID[:]), end)
	return &remnant{home: d, path: filepath.Join(d.path, name), topicID: id.TopicID, partition: id.Partition, end: end}
}

// remnantAt takes a name that matches remnantName, which admits only what can be decoded.
func (d *logDir) remnantAt(name string) *remnant {
	parts := remnantName.FindStringSubmatch(name)
	partition, _ := strconv.Atoi(parts[1])
	topicID, _ := base64.RawURLEncoding.DecodeString(parts[2])
	end, _ := strconv.ParseInt(parts[3], 10, 64)
	return &remnant{home: d, path: filepath.Join(d.path, name), topicID: [16]byte(topicID), partition: int32(partition), end: end}
}

// of goes by the topic's id, as a long name is cut short in the path.
func (r *remnant) of(id ID) bool { return r.topicID == id.TopicID && r.partition == id.Partition }

func (e *Engine) keptRemnants() []*remnant {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.remnants)
}

// keepRemnant frees the name of the log's directory, and keeps what that holds if it can.
func (l *Log) keepRemnant() error {
	e, d := l.engine, l.home
	active, err := local.ActiveBase(d.fs, d.pathOf(l.id))
	if err != nil {
		return err
	}
	r := d.remnantOf(l.id, max(l.view().end, active))
	if slices.ContainsFunc(e.keptRemnants(), func(kept *remnant) bool { return kept.path == r.path }) {
		return e.discard(d, l.id) // The earlier one reaches as far.
	}
	if err = d.fs.Rename(d.pathOf(l.id), r.path); errors.Is(err, unix.ENOSPC) {
		return e.discard(d, l.id)
	}
	if err != nil {
		return err
	}
	e.mu.Lock()
	e.remnants = append(e.remnants, r)
	e.mu.Unlock()
	l.logger.Warn("set a damaged log aside until it has been copied again", "dir", r.path)
	return d.fs.SyncDir(d.path)
}

// tendRemnants drops those that have been copied, or whose room is needed. After a
// failure it is the next call that tries again.
func (e *Engine) tendRemnants() {
	for _, r := range e.keptRemnants() {
		logs := e.openLogs()
		i := slices.IndexFunc(logs, func(l *Log) bool { return r.of(l.id) })
		copied := i >= 0 && logs[i].outgrown(r)
		if !copied && !e.full(r.home) || e.dropRemnant(r) != nil {
			continue
		}
		if i >= 0 {
			logs[i].note(copying, nil)
		}
		if !copied {
			e.logger.Warn("deleted a damaged log that was set aside, as the disk is full", "dir", r.path)
		}
	}
}

// outgrown reports whether the log durably has all that r may hold. If it has stopped
// short of that, Status says where r is.
func (l *Log) outgrown(r *remnant) bool {
	l.mu.Lock()
	hot, end := l.hot, l.end
	level := l.state.Leader || 0 < l.replicas.End && l.replicas.End <= end
	l.mu.Unlock()
	switch {
	case hot != nil && level && end >= r.end:
		err := hot.Flush()
		l.engine.failOn(err)
		return err == nil
	case hot == nil || level || end != r.reached || r.since.IsZero():
		r.reached, r.since = end, time.Now()
		l.note(copying, nil)
	case time.Since(r.since) >= copyPatience:
		l.note(copying, fmt.Errorf("the copy from the leader has stopped at offset %d. If the leader's log is damaged there, "+
			"this replica's earlier one may have the batch: it is in %s", end, r.path))
	}
	return false
}

// dropRemnants drops those of a log that is closed.
func (e *Engine) dropRemnants(id ID) (err error) {
	for _, r := range e.keptRemnants() {
		if r.of(id) {
			err = errors.Join(err, e.dropRemnant(r))
		}
	}
	return err
}

func (e *Engine) dropRemnant(r *remnant) error {
	d, trash := r.home, r.home.trashPath()
	err := d.move(r.path, trash)
	if err == nil {
		e.emptyTrash(d, trash)
	} else if errors.Is(err, unix.ENOSPC) || errors.Is(err, fs.ErrNotExist) {
		err = d.fs.RemoveAll(r.path)
	}
	if err != nil {
		e.failOn(err)
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.remnants = slices.DeleteFunc(e.remnants, func(kept *remnant) bool { return kept == r })
	return nil
}
