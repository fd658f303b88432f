// AlterUserScramCredentials, version 0.

package api

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/auth/sasl"
	"github.com/firn/firn/broker/internal/meta"
)

// alterUserScramCredentials answers for each user once, in order of name.
func (c *call) alterUserScramCredentials(ctx context.Context, req *kmsg.AlterUserSCRAMCredentialsRequest, resp *kmsg.AlterUserSCRAMCredentialsResponse) {
	limited, cancel := context.WithTimeout(ctx, untimed)
	defer cancel()
	im, refused := c.imageFor(limited, acl.Alter, acl.Cluster)

	var changes []meta.CredentialChange
	outcomes := map[string]error{}
	admit := func(user string, check func() (meta.CredentialChange, error)) {
		switch earlier, repeated := outcomes[user]; {
		case refused != nil:
			outcomes[user] = refused
		case repeated:
			outcomes[user] = cmp.Or(earlier, errRepeatedUser)
		default:
			change, err := check()
			changes, outcomes[user] = append(changes, change), err
		}
	}
	for _, in := range req.Deletions {
		admit(in.Name, func() (meta.CredentialChange, error) { return credentialDeletion(im, in) })
	}
	for _, in := range req.Upsertions {
		admit(in.Name, func() (meta.CredentialChange, error) { return credentialUpsertion(in) })
	}
	changes = slices.DeleteFunc(changes, func(change meta.CredentialChange) bool { return outcomes[change.User] != nil })

	done, err := inBatches(ctx, c, changes, (*meta.Image).AlterCredentials)
	for _, change := range changes[:done] {
		c.logger.Info("changed a SCRAM credential", "user", change.User, "mechanism", change.Mechanism, "deleted", change.Credential == nil, "by", c.principal)
	}
	for _, change := range changes[done:] {
		outcomes[change.User] = err
	}
	for _, user := range slices.Sorted(maps.Keys(outcomes)) {
		out := kmsg.AlterUserSCRAMCredentialsResponseResult{User: user}
		out.ErrorCode, out.ErrorMessage = c.explain(outcomes[user])
		resp.Results = append(resp.Results, out)
	}
}

// credentialChange checks what both kinds of change have, and returns the one that deletes.
func credentialChange(user string, mechanism int8) (meta.CredentialChange, error) {
	change := meta.CredentialChange{User: user}
	if err := meta.CheckUserName(user); err != nil {
		return change, err
	}
	if mechanism < 1 || int(mechanism) > len(scramMechanisms) {
		return change, meta.Refuse(kerr.UnsupportedSaslMechanism, "no SCRAM mechanism has the number %d", mechanism)
	}
	change.Mechanism = scramMechanisms[mechanism-1]
	return change, nil
}

func credentialDeletion(im *meta.Image, in kmsg.AlterUserSCRAMCredentialsRequestDeletion) (meta.CredentialChange, error) {
	change, err := credentialChange(in.Name, in.Mechanism)
	if _, found := im.Credential(change.User, change.Mechanism); err == nil && !found {
		err = meta.Refuse(kerr.ResourceNotFound, "this user has no credential for %s", change.Mechanism)
	}
	return change, err
}

func credentialUpsertion(in kmsg.AlterUserSCRAMCredentialsRequestUpsertion) (meta.CredentialChange, error) {
	change, err := credentialChange(in.Name, in.Mechanism)
	if err != nil {
		return change, err
	}
	credential, err := sasl.SaltedCredential(change.Mechanism, in.Salt, in.SaltedPassword, int(in.Iterations))
	if err != nil {
		return change, meta.Refuse(kerr.UnacceptableCredential, "%v", err)
	}
	change.Credential = new(meta.Credential(credential))
	return change, nil
}
