package meta

import "slices"

// Move is a reassignment in flight.
type Move struct {
	From []int32 `json:"from"` // what a cancellation goes back to
	To   []int32 `json:"to"`
}

// Replicas returns who holds the partition meanwhile: To, then the rest of From.
func (m *Move) Replicas() []int32 { return slices.Concat(m.To, m.Removing()) }

// Adding returns the brokers that gain a replica. A nil move has none.
func (m *Move) Adding() []int32 {
	if m == nil {
		return nil
	}
	return without(m.To, m.From)
}

// Removing returns the brokers that lose their replica. A nil move has none.
func (m *Move) Removing() []int32 {
	if m == nil {
		return nil
	}
	return without(m.From, m.To)
}

func (m *Move) equal(other *Move) bool {
	return m == other || m != nil && other != nil && slices.Equal(m.From, other.From) && slices.Equal(m.To, other.To)
}

func without(ids, unwanted []int32) (rest []int32) {
	for _, id := range ids {
		if !slices.Contains(unwanted, id) {
			rest = append(rest, id)
		}
	}
	return rest
}

// Adding returns the replicas that a reassignment in flight has added.
func (p *Partition) Adding() []int32 { return p.Move.Adding() }

// Removing returns the replicas that a reassignment in flight will drop.
func (p *Partition) Removing() []int32 { return p.Move.Removing() }

// Target returns the replicas that p has once any reassignment is complete.
func (p *Partition) Target() []int32 { return intended(nil, p.Replicas, p.Move) }

// Intended returns the replicas that a restore should give p: its Target, unless it has
// yet to regain those that it had before the last restore.
func (p *Partition) Intended() []int32 { return intended(p.Former, p.Replicas, p.Move) }

func intended(former, replicas []int32, move *Move) []int32 {
	switch {
	case former != nil:
		return former
	case move != nil:
		return move.To
	}
	return replicas
}

// MinISR caps min.insync.replicas at the replicas that are not being added, so
// that raising a replication factor does not stop writes while it copies.
func (p *Partition) MinISR(setting int) int { return minISR(setting, p.Replicas, p.Move) }

func minISR(setting int, replicas []int32, move *Move) int {
	if move != nil {
		replicas = move.From
	}
	return min(setting, len(replicas))
}
