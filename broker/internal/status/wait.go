package status

import (
	"slices"
	"time"

	"github.com/firn/firn/tier"
)

// Wait is why segments await their upload. The leader decides it, so that the
// console, the command line and the metrics cannot differ.
type Wait struct {
	// Cause is a word that suits a metric's label: one of those below, or a [tier.Fault]'s reason.
	Cause string `json:"cause"`
	// Fault is zero unless the upload is stalled.
	Fault Fault `json:"fault,omitzero"`
}

const (
	causeTransaction = "open_transaction"
	causeRateLimit   = "rate_limit"
	causeBacklog     = "backlog"
	causeStalled     = "stalled"
	causeEtcd        = "etcd"
	causeOther       = "error"
)

// Stalled reports whether a fault is why.
func (w Wait) Stalled() bool { return w.Fault.Message != "" }

// obstacles are what can hold up all of a broker's uploads.
type obstacles struct {
	bucket, hang, etcd Wait
	limited            bool
}

func obstaclesOf(f tier.Faults, hang Fault, etcdError string, now time.Time) obstacles {
	o := obstacles{bucket: Wait{f.Bucket.Reason, faultOf(f.Bucket.Err, now)}, hang: Wait{causeStalled, hang}, limited: f.Limited}
	if etcdError != "" {
		o.etcd = Wait{causeEtcd, Fault{"etcd cannot be used: " + etcdError, now}}
	}
	return o
}

// wait takes the failure of the partition's own upload, if there was one.
func (o obstacles) wait(p Partition, own tier.Fault) Wait {
	if o.hang.Fault.Time.Before(p.Due().Since) {
		o.hang = Wait{}
	}
	faults := []Wait{o.bucket, {own.Reason, faultOf(own.Err, own.At)}, o.hang, o.etcd}
	faults = slices.DeleteFunc(faults, func(w Wait) bool { return !w.Stalled() })
	switch {
	case p.Blocker != nil:
		return Wait{Cause: causeTransaction}
	case len(faults) > 0: // One of no known kind may be a mere timeout, which a later one explains.
		return faults[max(0, slices.IndexFunc(faults, func(w Wait) bool { return w.Cause != causeOther }))]
	case o.limited:
		return Wait{Cause: causeRateLimit}
	default:
		return Wait{Cause: causeBacklog}
	}
}
