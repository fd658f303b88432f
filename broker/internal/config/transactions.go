package config

import "time"

// Transactions holds the settings of the transaction coordinator.
type Transactions struct {
	// Partitions, ReplicationFactor, MinISR and SegmentBytes shape its topic when that
	// is created.
	Partitions        int32
	ReplicationFactor int16
	MinISR            int
	SegmentBytes      int

	MaxTimeout, IDExpiry time.Duration
	// Verify has a leader check the writes of clients before transaction version 2.
	Verify bool
}

func (l *loader) buildTransactions() {
	l.Transactions = Transactions{
		Partitions:        int32(l.get("transaction.state.log.num.partitions").int64()),
		ReplicationFactor: int16(l.get("transaction.state.log.replication.factor").int64()),
		MinISR:            l.get("transaction.state.log.min.isr").int(),
		SegmentBytes:      l.get("transaction.state.log.segment.bytes").int(),
		MaxTimeout:        l.get("transaction.max.timeout.ms").duration(),
		IDExpiry:          l.get("transactional.id.expiration.ms").duration(),
	}
}
