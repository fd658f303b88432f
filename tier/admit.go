package tier

import (
	"fmt"

	"github.com/firn/firn/tier/internal/remote"
)

// Keeping is what a restore makes of the directories that a broker had before it.
type Keeping int

// A kept broker is Awaited until it has said what its directories hold. Only then may they
// be of an earlier generation, and they are of this one before it says so. No copy of them
// from before is taken afterwards.
const (
	NotKept Keeping = iota
	Awaited
	Kept
)

// admit returns nil if the directories may join the cluster. It changes none of them.
func (e *Engine) admit(c Cluster) error {
	switch had := e.identity.ClusterID; {
	case had == "" && c.Keeping == Awaited:
		return fmt.Errorf("the restore keeps the disks of broker %d, and its log dirs are empty: check log.dirs and what is mounted there. "+
			"If those disks are lost, give them up with 'firn cluster remove %[1]d' on a broker that runs, or restore again without naming it", e.cfg.NodeID)
	case had != "" && had != c.ID:
		return fmt.Errorf("the log dirs belong to cluster %s, and etcd holds cluster %s: check log.dirs and etcd.endpoints", had, c.ID)
	}
	var seen Revision
	for _, d := range e.dirs {
		switch s := d.stamp; {
		case s.ClusterID == "" && c.Keeping == Awaited:
			// The broker reports once, so what an unmounted disk holds would be lost.
			return fmt.Errorf("the restore keeps the disks of broker %d, and log dir %s is empty: check what is mounted there. "+
				"If that disk is lost or new, leave it out of log.dirs for this start", e.cfg.NodeID, d.path)
		case s.ClusterID == "":
		case s.Generation > c.Generation:
			return fmt.Errorf("log dir %s belongs to generation %d of the cluster, and etcd holds generation %d, which a restore has replaced: "+
				"set etcd.endpoints and etcd.prefix to those of the restored cluster", d.path, s.Generation, c.Generation)
		case s.Generation < c.Generation && c.Keeping != Awaited, s.Kept != era{} && c.Keeping == NotKept:
			return d.unkept(c)
		case s.Generation < c.Generation:
		case s.Seen.Topics > c.Revision.Topics || s.Seen.Latest > c.Revision.Latest:
			// Old metadata would disown new topics, and bring back old retention limits.
			e.failOn(fmt.Errorf("%w: it lacks changes that log dir %s has seen, up to revision %d", remote.ErrRolledBack, d.path, s.Seen.Latest))
			return e.Err()
		default:
			seen = Revision{Topics: max(seen.Topics, s.Seen.Topics), Latest: max(seen.Latest, s.Seen.Latest)}
		}
	}
	e.identity.Seen = seen // Close may go back to it, and an earlier generation's means nothing here.
	return nil
}

// unkept refuses a directory from before a restore, whose offsets the cluster may have given
// to other records since.
func (d *logDir) unkept(c Cluster) error {
	why := "which did not keep this broker's disks, or has given them up. To join with nothing, set log.dirs to empty directories. " +
		"To use their records, stop the restored cluster before anything is written to it, and run 'firn restore --keep-disks ID,...' again on an empty etcd or prefix"
	if c.Keeping == Kept {
		why = "which has already taken what this broker's disks held: this one was left out then, or is an earlier copy. Take it out of log.dirs, or empty it"
	}
	return fmt.Errorf("log dir %s is from generation %d of the cluster and is left as it is. Generation %d began with a restore, %s",
		d.path, d.stamp.era().Generation, c.Generation, why)
}

// Reconciled notes that the stored logs have been held against a cluster that knows them
// all. A later restore then judges them by what this generation has seen.
func (e *Engine) Reconciled() {
	e.stamping.Lock()
	for _, d := range e.dirs {
		d.reconciled = true
	}
	e.stamping.Unlock()
	e.restamp()
}
