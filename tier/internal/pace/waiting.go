package pace

// Waiting reports whether the limit holds anyone back right now.
func (l *Limiter) Waiting() (waiting bool) {
	l.update(func() { waiting = len(l.queue) > 0 })
	return waiting
}
