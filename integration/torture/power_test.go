//go:build linux

package torture

import (
	"encoding/json"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/firn/firn/integration/internal/harness"
)

// dropUnsynced does to a killed broker's segments what a power cut could have. It
// takes all after a partition's checkpoint for unsynced, and returns the bytes lost.
func dropUnsynced(random *rand.Rand, logDir string) (lost int, err error) {
	segments, err := filepath.Glob(filepath.Join(logDir, "*-*[0-9]", "*.log"))
	if err != nil {
		return 0, err
	}
	for _, path := range segments {
		var checkpoint struct {
			Synced struct{ Segment, LogBytes int64 }
		}
		data, err := os.ReadFile(filepath.Join(filepath.Dir(path), "checkpoint.json"))
		if err == nil {
			err = json.Unmarshal(data, &checkpoint)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return 0, err
		}
		var n int
		switch base, synced := harness.BaseOffset(path), checkpoint.Synced; {
		case base == synced.Segment:
			n, err = tear(random, path, int(synced.LogBytes))
		case base > synced.Segment:
			n, err = tear(random, path, 0)
		default:
			continue
		}
		if lost += n; err != nil {
			return 0, err
		}
	}
	return lost, nil
}

// tear leaves a file's unsynced part missing, cut short, or with a stretch of zeros.
func tear(random *rand.Rand, path string, synced int) (lost int, err error) {
	data, err := os.ReadFile(path)
	if err != nil || len(data) <= synced {
		return 0, err
	}
	from := pick(random, synced, synced+random.IntN(len(data)-synced))
	if random.IntN(3) > 0 {
		return len(data) - from, os.Truncate(path, int64(from))
	}
	hole := data[from:min(len(data), from+4096)]
	clear(hole)
	return len(hole), os.WriteFile(path, data, 0o644)
}
