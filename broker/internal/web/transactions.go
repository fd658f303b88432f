package web

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/firn/firn/broker/internal/status"
	"github.com/firn/firn/broker/internal/txn"
)

// maxBlockers bounds the series that name a transaction.
const maxBlockers = 100

// transactions is about the ids that this broker coordinates.
func (m scrape) transactions(s txn.Stats) {
	for state, n := range s.IDs {
		m.gauge("transactional_ids", "Transactional ids that this broker coordinates.", float64(n), labels{"state": state})
	}
	for outcome, n := range map[string]int64{"committed": s.Committed, "aborted": s.Aborted, "timed_out": s.TimedOut} {
		m.counter("transactions_total", "Transactions whose outcome this broker decided.", n, labels{"outcome": outcome})
	}
}

// blockers names the transactions that have held back uploads the longest.
func (m scrape) blockers(r status.Report) {
	var blocked []status.Partition
	for _, p := range r.Partitions {
		if p.Blocker != nil {
			blocked = append(blocked, p)
		}
	}
	m.gauge("upload_blocked_partitions", "Partitions led here whose uploads wait for an open transaction.", float64(len(blocked)), nil)
	slices.SortStableFunc(blocked, func(a, b status.Partition) int { return cmp.Compare(b.Due().Lag(r.Time), a.Due().Lag(r.Time)) })
	for _, p := range blocked[:min(len(blocked), maxBlockers)] {
		m.gauge("upload_blocked_seconds", "Age of the oldest closed segment, or overdue record, that waits for this producer's open transaction.", p.Due().Lag(r.Time).Seconds(),
			labels{"topic": p.Topic, "partition": strconv.Itoa(int(p.Index)), "producer_id": strconv.FormatInt(p.Blocker.ProducerID, 10)})
	}
}
