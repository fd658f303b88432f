package tier

// SetRates changes Config.UploadRate and Config.ColdReadRate, also for the
// requests that are waiting.
func (e *Engine) SetRates(upload, coldRead int64) {
	e.uploadLimit.SetRate(upload)
	e.coldReadLimit.SetRate(coldRead)
}

// Again serves a round that the upload limit has put off.
func (f *fence) Again() { f.log.coldTask.kick() }
