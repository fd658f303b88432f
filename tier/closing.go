package tier

import (
	"golang.org/x/sync/errgroup"

	"github.com/firn/firn/tier/internal/groupsync"
)

const (
	// maxClosing bounds the logs that are closed at once, each with fsyncs of its own.
	maxClosing = 32
	// Of manyLogs or more, up to maxClosingTogether are closed at once and share their
	// syncs. Each holds up to filesPerClose open.
	manyLogs           = 256
	maxClosingTogether = 1024
	filesPerClose      = 4
)

// closeLogs closes every log, and syncs it if it is to.
func (e *Engine) closeLogs(sync bool) error {
	logs := e.openLogs()
	var closing errgroup.Group
	closing.SetLimit(maxClosing)
	if fs, ok := e.cfg.FS.(*groupsync.FS); ok && sync && len(logs) >= manyLogs {
		fs.Share()
		// The files that are open would go on syncing alone. It takes two calls to close them.
		e.pool.CloseIdle()
		e.pool.CloseIdle()
		closing.SetLimit(max(maxClosing, min(maxClosingTogether, e.pool.Limit/filesPerClose)))
	}
	for _, l := range logs {
		closing.Go(func() error { return l.close(sync) })
	}
	return closing.Wait()
}
