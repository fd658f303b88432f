package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// fullPatience is how long a caller with a deadline waits for an external etcd
// that is full. Only a person can mend that, and a client that waited out its
// own timeout would never read why.
const fullPatience = time.Second

var errQuota = errors.New("it has reached its quota: compact and defragment it, then disarm its alarm")

func outOfSpace(err error) bool { return errors.Is(err, errNoRoom) || errors.Is(err, errQuota) }

// write is retry for a call that stores about size bytes. It waits for space.
// Even a write that etcd refused for want of it may have been applied.
func (c *Cluster) write(ctx context.Context, size int64, call func(context.Context) error) error {
	_, limited := ctx.Deadline()
	began := time.Now()
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	err := c.retry(ctx, func(ctx context.Context) error {
		if err := c.confirm(ctx); err != nil {
			return err
		}
		err := c.etcd.spend(size, func() error { return call(ctx) })
		if errors.Is(err, rpctypes.ErrNoSpace) {
			if err = errQuota; limited && time.Since(began) > fullPatience {
				giveUp(errQuota)
			}
		}
		// An external etcd that is full still takes a write that only deletes.
		if outOfSpace(err) || err == nil && c.full.Load() != nil && !c.checkAlarm(ctx) {
			c.noteSpace(err)
		}
		return err
	})
	// To the caller its deadline has come early, and nobody has cancelled it.
	if t, ok := errors.AsType[*timeout](err); ok && errors.Is(context.Cause(ctx), errQuota) {
		t.cause = context.DeadlineExceeded
	}
	return err
}

// noteSpace records why etcd has no space, or nil if it has, and logs a change.
func (c *Cluster) noteSpace(lack error) {
	if lack == nil {
		if c.full.Swap(nil) != nil {
			c.log.Info(c.etcd.name + " has space again")
		}
	} else if c.full.Swap(new(c.isFull(lack))) == nil {
		c.log.Warn(c.etcd.name+" is full; changes wait until it has space", "error", lack)
	}
}

func (c *Cluster) isFull(lack error) error { return fmt.Errorf("%s is full: %w", c.etcd.name, lack) }

// checkAlarm asks an external etcd whether it is full, which a broker that writes
// nothing would not learn otherwise. It reports whether it got an answer.
func (c *Cluster) checkAlarm(ctx context.Context) bool {
	if c.etcd.router == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	resp, err := etcdserverpb.NewMaintenanceClient(c.etcd.router).Status(ctx, &etcdserverpb.StatusRequest{})
	if err == nil {
		c.size.Store(newSize(resp.GetDbSize(), resp.GetDbSizeInUse(), resp.GetDbSizeQuota()))
	}
	if slices.ContainsFunc(resp.GetErrors(), func(e string) bool { return strings.Contains(e, etcdserverpb.AlarmType_NOSPACE.String()) }) {
		c.noteSpace(errQuota)
	} else if err == nil {
		c.noteSpace(nil)
	}
	return err == nil
}
