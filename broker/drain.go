package broker

import (
	"context"
	"time"
)

// drainTimeout bounds each of a stop's two waits for the bucket.
const drainTimeout = 3 * time.Second

// drainEarly comes before the handover, since the successor may be stopping too. What it
// leaves is for that successor, or for drainLast.
func (s *startup) drainEarly() { _ = s.drain() }

// drainLast follows the last append, for the partitions that had no successor.
func (s *startup) drainLast() {
	if err := s.drain(); err != nil {
		s.logger.Warn("stopping with records that are on disk only; their next leader uploads them", "error", err)
	}
}

// drain uploads what remote.upload.interval.ms would have sent after the stop.
func (s *startup) drain() error {
	if s.engine.Err() != nil || s.cluster.Err() != nil {
		return nil
	}
	patience := drainTimeout
	if s.cluster.Trouble() != nil {
		patience = 0 // Nothing can be committed, so it only looks.
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return s.engine.Drain(ctx)
}
