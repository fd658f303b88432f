package cluster

import (
	"context"
	"fmt"

	"github.com/firn/firn/broker/internal/auth/sasl"
	"github.com/firn/firn/broker/internal/meta"
)

// Apply commits what plan makes of the current state, and returns once the mirror
// shows the result. plan must make an empty change of a state that already does, as
// those for ACLs, users and quotas do: that is what settles a lost answer.
func (c *Cluster) Apply(ctx context.Context, plan func(*meta.Image) (meta.Change, error)) error {
	revision, err := c.update(ctx, func(im *meta.Image, _ bool) (meta.Change, error) { return plan(im) })
	if err == nil {
		_, err = c.Await(ctx, revision)
	}
	return err
}

// CreateFirstUser gives a cluster that has never had a SCRAM user its first, for
// both mechanisms. Of brokers that start together one wins, and all return once their
// mirror shows a user. created is set if this call is known to have won.
func (c *Cluster) CreateFirstUser(ctx context.Context, name, password string) (created bool, err error) {
	if created, err = c.createFirstUser(ctx, name, password); err != nil {
		return false, fmt.Errorf("create the user of sasl.scram.initial.username: %w", err)
	}
	if created {
		c.log.Info("created the cluster's first SCRAM user", "user", name)
	}
	return created, nil
}

func (c *Cluster) createFirstUser(ctx context.Context, name, password string) (bool, error) {
	credentials := map[string]meta.Credential{}
	for _, mechanism := range []string{sasl.ScramSHA256, sasl.ScramSHA512} {
		credential, err := sasl.NewCredential(mechanism, password, sasl.MinIterations)
		if err != nil {
			return false, err
		}
		credentials[mechanism] = meta.Credential(credential)
	}
	change, err := c.Image().CreateFirstUser(name, credentials)
	if err != nil || len(change.Writes) == 0 {
		return false, err
	}
	// If this does not commit, an unanswered try of it or another broker's has.
	result, err := c.Commit(ctx, change)
	if err == nil {
		_, err = c.Await(ctx, result.Revision)
	}
	return result.Committed, err
}
