// Package restore brings a cluster back from its bucket into an empty etcd.
//
// It claims the etcd, so that no broker starts there; takes the next generation, so that
// the old cluster deletes nothing more; reads what the bucket then holds; makes that the
// new generation's own; fills the etcd; and completes the claim. Cut off anywhere, it
// leaves a bucket that restores to the same or more, and an etcd that a rerun takes over.
package restore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/firn/firn/broker/internal/backup"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/tier"
)

// Etcd is what a restore uses of a cluster.Target.
type Etcd interface {
	fmt.Stringer
	Claim(context.Context) (claim meta.Claim, occupied bool, err error)
	Commit(context.Context, meta.Change) (revision int64, err error)
}

// Options say what to restore, and how.
type Options struct {
	From *backup.Stored
	Into Etcd // a dry run may do without
	// Kept are the brokers whose disks survive, sorted.
	Kept []int32
	// DryRun reads the bucket and the etcd, and writes to neither.
	DryRun bool
	// AllowDamage settles for the best that is left of a damaged partition, or of the groups' offsets.
	AllowDamage bool
}

// Run restores the cluster, and reports what it brought back.
func Run(ctx context.Context, o Options) (*Report, error) {
	claim, err := o.nextClaim(ctx)
	if err != nil {
		return nil, err
	}
	// What the description alone rules out must not cost a running cluster its bucket.
	plan, err := newPlan(claim, o.From.Description, o.Kept)
	if err != nil {
		return nil, err
	}
	if o.DryRun {
		err = plan.survey(ctx, o)
	} else if claim.Revision, err = o.Into.Commit(ctx, claim.Stake()); err == nil {
		if plan, err = o.carryOut(ctx, claim); err != nil {
			err = unfinished(err)
		}
	}
	if err != nil {
		return nil, err
	}
	return plan.report(o.DryRun), nil
}

// nextClaim returns the claim of this attempt, with the revision of the one that it replaces.
func (o Options) nextClaim(ctx context.Context) (claim meta.Claim, err error) {
	id := o.From.Description.ClusterID
	if o.Into != nil {
		var occupied bool
		if claim, occupied, err = o.Into.Claim(ctx); err != nil {
			return claim, err
		}
		if occupied {
			if err := o.checkResumable(claim, id); err != nil {
				return claim, err
			}
		}
	}
	claim.Token, claim.Attempt = cmp.Or(claim.Token, rand.Text()), claim.Attempt+1
	generation, err := o.From.Reader.FreeGeneration(ctx, claim.Cluster.Generation, claim.Token)
	if err == nil && generation > meta.MaxGeneration {
		err = fmt.Errorf("cluster %s has used all %d generations, and leader epochs leave room for no more: "+
			"copy its records into a new cluster, for instance with 'firn tier cat'", id, meta.MaxGeneration)
	}
	claim.Cluster = meta.Cluster{ID: id, Generation: generation}
	return claim, err
}

// checkResumable refuses an etcd that holds anything but an unfinished restore of cluster id.
func (o Options) checkResumable(found meta.Claim, id string) error {
	const elsewhere = "set etcd.prefix to one that is not in use or, for embedded etcd, log.dirs to empty directories"
	var holds, advice string
	switch {
	case found.Cluster.ID == "":
		holds, advice = "keys that are not Firn's", elsewhere
	case found.Token != "" && !found.Complete && found.Cluster.ID == id:
		return nil
	case found.Token != "" && !found.Complete:
		holds, advice = "an unfinished restore of cluster "+found.Cluster.ID, "check remote.storage.url and --cluster, or "+elsewhere
	case found.Cluster.ID != id:
		holds, advice = "cluster "+found.Cluster.ID, "a broker that starts before the restore makes a new cluster. To restore "+id+", "+elsewhere
	case len(o.Kept) > 0:
		holds, advice = "cluster "+id, "if it was rolled back, stop the brokers and set etcd.prefix to one that is not in use"
	case found.Complete:
		holds = fmt.Sprintf("cluster %s, restored as generation %d", id, found.Cluster.Generation)
		advice = "start the brokers. To restore it once more, " + elsewhere
	default:
		holds, advice = "cluster "+id, "brokers that have lost their disks can start on it as they are, but if all have, "+
			"only a restore brings back the groups' offsets. To restore, "+elsewhere
	}
	return fmt.Errorf("%s already holds %s, and nothing was changed: %s", o.Into, holds, advice)
}

// carryOut does all that follows the claim's first write.
func (o Options) carryOut(ctx context.Context, claim meta.Claim) (*Plan, error) {
	heir, err := tier.Succeed(ctx, o.From.Store, claim.Cluster.ID, claim.Cluster.Generation, claim.Token)
	if err != nil {
		return nil, err
	}
	// Only what is read from here on is safe from the old cluster's deletions.
	if o.From, err = o.Open(ctx, o.From.Store, claim.Cluster.ID); err != nil {
		return nil, err
	}
	plan, err := newPlan(claim, o.From.Description, o.Kept)
	if err == nil {
		err = plan.survey(ctx, o)
	}
	if err == nil {
		err = plan.inherit(ctx, heir, claim)
	}
	if err == nil {
		err = o.fill(ctx, claim, plan)
	}
	if err == nil {
		err = heir.Confirm(ctx)
	}
	if err == nil {
		_, err = o.Into.Commit(ctx, claim.Finish(plan.Restore))
	}
	return plan, err
}

func (o Options) fill(ctx context.Context, claim meta.Claim, plan *Plan) error {
	changes, err := claim.Fill(plan.Contents)
	for i := 0; err == nil && i < len(changes); i++ {
		_, err = o.Into.Commit(ctx, changes[i])
	}
	return err
}

func unfinished(cause error) error {
	switch {
	case errors.Is(cause, tier.ErrContested):
		return fmt.Errorf("%w, and this one has given way. Run it again only if the other fails or is to be replaced", cause)
	case errors.Is(cause, context.Canceled):
		cause = errors.New("interrupted")
	}
	return fmt.Errorf("%w\nthe restore is not finished, and no broker starts on this etcd until it is: run the command again", cause)
}
