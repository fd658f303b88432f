package status

import "fmt"

// PartitionState is a partition's replicas, and its log as the leader has it.
type PartitionState struct {
	Topic string `json:"topic"`
	Index int32  `json:"partition"`
	// State is the worst of offline, under_min_isr, under_replicated and in_sync.
	State    string    `json:"state"`
	Leader   *int32    `json:"leader"`
	Replicas []int32   `json:"replicas"`
	InSync   []int32   `json:"in_sync"`
	MinISR   int       `json:"min_isr"`
	Move     *Move     `json:"move"`
	Log      *LogState `json:"log"` // nil unless a leader answered
}

// LogState is where a partition's records are.
type LogState struct {
	LogStart      int64        `json:"log_start"`
	HighWatermark int64        `json:"high_watermark"`
	Local         Extent       `json:"local"`
	Remote        Extent       `json:"remote"`
	Upload        Upload       `json:"upload"`
	Compaction    *Compaction  `json:"compaction"`
	Unreadable    []Unreadable `json:"unreadable,omitempty"`
	Damage        []Damage     `json:"damage,omitempty"`
	LastError     Fault        `json:"last_error,omitzero"`
	// Exposure is nil unless the partition is tiered and its leader knows.
	Exposure *ExposureState `json:"exposure"`
}

// The states of an Upload.
const (
	UploadOff     = "off"
	UploadDone    = "done"
	UploadWaiting = "waiting"
	UploadStalled = "stalled" // waiting, and a fault is why
)

// Upload is the closed segments that the bucket lacks, and the records that are overdue.
type Upload struct {
	State      string `json:"state"`
	Segments   int    `json:"segments"`
	Bytes      int64  `json:"bytes"`
	LagSeconds int64  `json:"lag_seconds"`
	// Cause is the Wait's. Reason says it in full, and is empty if they only wait their turn.
	Cause  string `json:"cause,omitzero"`
	Reason string `json:"reason,omitzero"`
}

// LedBy reports whether a broker is the leader.
func (p PartitionState) LedBy(id int32) bool { return p.Leader != nil && *p.Leader == id }

// Troubled reports whether an operator should look at the partition.
func (p PartitionState) Troubled() bool {
	return p.State != "in_sync" || p.Log == nil || p.Log.Upload.State == UploadStalled || p.Log.LastError.Message != "" || len(p.Log.Unreadable)+len(p.Log.Damage) > 0
}

// PartitionStates returns them by topic, then index.
func (s *Survey) PartitionStates() []PartitionState {
	leaders, states := s.Leaders(), make([]PartitionState, len(s.Partitions))
	for i, p := range s.Partitions {
		state := PartitionState{
			Topic: p.Topic, Index: p.Index, State: "in_sync", Leader: known(p.Leader),
			Replicas: p.Replicas, InSync: append([]int32{}, p.InSync...), MinISR: p.MinISR, Move: p.Move,
		}
		switch {
		case p.Offline():
			state.State = "offline"
		case p.UnderMinISR():
			state.State = "under_min_isr"
		case p.UnderReplicated():
			state.State = "under_replicated"
		}
		if l, ok := leaders[PartitionID{p.Topic, p.Index}]; ok {
			state.Log = &LogState{l.LogStart, l.HighWatermark, l.Local, l.Remote, l.upload(), l.Compaction, l.Unreadable, l.Damage, l.LastError, l.Exposure.at(l.Report.Time)}
		}
		states[i] = state
	}
	return states
}

func (l Leader) upload() Upload {
	due := l.Due()
	u := Upload{State: UploadWaiting, Segments: due.Segments, Bytes: due.Bytes, LagSeconds: seconds(due.Lag(l.Report.Time)), Cause: l.Wait.Cause}
	switch {
	case !l.Tiered:
		u.State = UploadOff
	case due == Backlog{}:
		u.State = UploadDone
	case l.Wait.Stalled():
		u.State, u.Reason = UploadStalled, l.Wait.Fault.Message
	case l.Blocker != nil:
		u.Reason = fmt.Sprintf("the transaction of producer %d at offset %d is still open", l.Blocker.ProducerID, l.Blocker.First)
	case u.Cause == causeRateLimit:
		u.Reason = "uploads are at the limit of remote.log.manager.copy.max.bytes.per.second"
	}
	return u
}
