package txn

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/coordinator"
	"github.com/firn/firn/broker/internal/meta"
)

// maxStateBytes leaves room in the smallest segment for the record that decides a
// transaction, which is a little longer.
const maxStateBytes = 900 << 10

// Addition is a request to make partitions part of a producer's transaction, and to
// begin that if need be.
type Addition struct {
	ID         string
	Producer   Producer
	Partitions []Partition
	// VerifyOnly asks whether they are part of it, and changes nothing.
	VerifyOnly bool
}

// Add returns an outcome for each of the request's partitions. It adds all or none.
func (c *Coordinator) Add(ctx context.Context, req Addition) []error {
	errs, im, refused := make([]error, len(req.Partitions)), c.Replicas.Image(), false
	for i, p := range req.Partitions {
		if im.Topic(p.Topic).Partition(p.Index) == nil {
			errs[i], refused = kerr.UnknownTopicOrPartition, true
		}
	}
	if refused {
		return fill(errs, kerr.OperationNotAttempted)
	}
	members, err := call(ctx, c, req.ID, func(m *machine, s *coordinator.Step) ([]Partition, error) { return m.add(s, req) })
	for i, p := range req.Partitions {
		if _, found := slices.BinarySearchFunc(members, p, Partition.compare); !found && err == nil {
			errs[i] = kerr.TransactionAbortable
		}
	}
	return fill(errs, err)
}

// fill gives err to the partitions that have no error yet.
func fill(errs []error, err error) []error {
	for i := range errs {
		if errs[i] == nil {
			errs[i] = err
		}
	}
	return errs
}

// add returns the transaction's partitions.
func (m *machine) add(s *coordinator.Step, req Addition) ([]Partition, error) {
	e := m.entries[req.ID]
	switch {
	case e != nil && e.decided() && req.Producer == (Producer{ID: e.nextID}) && e.nextID != none:
		return nil, e.wait()
	case e == nil || e.ID != req.Producer.ID:
		return nil, kerr.InvalidProducerIDMapping
	case e.Epoch != req.Producer.Epoch:
		return nil, kerr.ProducerFenced
	case e.decided():
		return nil, e.wait()
	case req.VerifyOnly:
		return e.Partitions, nil
	}
	next := e.State
	next.Partitions = slices.Compact(slices.SortedFunc(slices.Values(slices.Concat(e.Partitions, req.Partitions)), Partition.compare))
	if e.Phase != ongoing {
		next.Phase, next.Started = ongoing, s.Now.UnixMilli()
	}
	if e.Phase == ongoing && len(next.Partitions) == len(e.Partitions) {
		return e.Partitions, nil
	}
	next.updated = s.Now.UnixMilli()
	r := next.record(e.id)
	if len(r.Value) > maxStateBytes {
		return nil, meta.Refuse(kerr.PolicyViolation, "the names of a transaction's partitions may take %d bytes", maxStateBytes)
	}
	s.Write(r)
	return next.Partitions, nil
}
