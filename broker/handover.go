package broker

import (
	"context"
	"time"
)

const (
	// handoverTimeout bounds the wait for etcd and the controller on the way out.
	handoverTimeout = 10 * time.Second
	// farewell is how long the listeners stay open after a handover. A busy client
	// is told the new leader in that time, and need not find out by a failure.
	farewell = 250 * time.Millisecond
)

// handOver moves this broker's leaderships, and takes it out of the ISRs, while it
// still serves.
func (s *startup) handOver() {
	alone := len(s.cluster.Image().LiveBrokers()) < 2
	if alone || !s.settings.Replication.ControlledShutdown || s.engine.Err() != nil || s.cluster.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), handoverTimeout)
	defer cancel()
	moved, err := false, s.cluster.Trouble()
	if err == nil {
		moved, err = s.replicas.HandOver(ctx, s.control.HandOver)
	}
	if err != nil {
		s.logger.Warn("stopping without a handover; this broker's partitions get new leaders once its lease has ended", "error", err)
	} else if moved {
		time.Sleep(farewell)
	}
}
