package tier

import "time"

// SetUploadInterval replaces Config.UploadInterval, also for the records that are waiting.
func (e *Engine) SetUploadInterval(interval time.Duration) {
	if e.uploadInterval.Swap(int64(interval)) == int64(interval) {
		return
	}
	for _, l := range e.openLogs() {
		l.coldTask.kick()
	}
}

// UploadInterval returns the one that is in force, or zero.
func (e *Engine) UploadInterval() time.Duration { return time.Duration(e.uploadInterval.Load()) }
