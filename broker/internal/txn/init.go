package txn

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/firn/firn/broker/internal/coordinator"
)

// errNoProducerID is what older Java producers retry, when etcd has yet to give more ids.
var errNoProducerID = kerr.CoordinatorLoadInProgress

// Init is a request for a new life of a transactional id.
type Init struct {
	ID            string
	TimeoutMillis int32
	// Current is Nobody unless a running producer asks, which must not take the id back
	// from its successor.
	Current Producer
}

// Init fences every earlier producer of an id, and aborts the transaction that is open.
func (c *Coordinator) Init(ctx context.Context, req Init) (Producer, error) {
	if timeout := time.Duration(req.TimeoutMillis) * time.Millisecond; req.ID != "" && (timeout <= 0 || timeout > c.shared.MaxTimeout) {
		return Nobody, kerr.InvalidTransactionTimeout
	}
	return call(ctx, c, req.ID, func(m *machine, s *coordinator.Step) (Producer, error) { return m.init(s, req) })
}

func (m *machine) init(s *coordinator.Step, req Init) (Producer, error) {
	next := State{Phase: empty, TimeoutMillis: req.TimeoutMillis, Started: none, former: req.Current, nextID: none}
	e, err := m.entries[req.ID], error(nil)
	switch {
	case e == nil:
		next.former = Nobody
		next.Producer, err = m.fresh()
	case req.Current != Nobody && req.Current != e.Producer && (req.Current != e.former || e.Phase == ongoing):
		err = kerr.ProducerFenced
	case e.decided():
		err = e.wait()
	case e.Phase == ongoing:
		then := fence
		if req.Current == e.Producer {
			then = nextEpoch
		}
		if _, err = m.decide(s, e, prepareAbort, then, &m.aborted); err == nil {
			err = e.wait()
		}
	case req.Current != Nobody && req.Current == e.former: // a retry
		next.Producer = e.Producer
	default:
		next.Producer, err = m.successor(e.Producer)
	}
	if err != nil {
		return Nobody, err
	}
	write(s, req.ID, next)
	return next.Producer, nil
}

func (m *machine) fresh() (Producer, error) {
	if id, ok := m.producerID(); ok {
		return Producer{ID: id}, nil
	}
	return Nobody, errNoProducerID
}

func (m *machine) successor(p Producer) (Producer, error) {
	if p.Epoch >= lastUsableEpoch {
		return m.fresh()
	}
	return Producer{p.ID, p.Epoch + 1}, nil
}
