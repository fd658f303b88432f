package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
)

func aclAddCommand() *cobra.Command {
	var f aclFlags
	var wanted []meta.ACL
	cmd := &cobra.Command{
		Use:   "add PRINCIPAL...",
		Short: "Allow principals a role or some operations, or deny them",
		Long: `Allow principals a role or some operations, or deny them. A principal is a user's
name, with or without 'User:' before it; '*' is everyone.`,
		Example: `  firn acl add billing --producer --topic invoices
  firn acl add billing --consumer --topic orders --group billing
  firn acl add reader --operation read --topic logs- --prefixed --host 10.0.0.0/8
  firn acl add '*' --deny --operation delete --topic orders`,
		Args: somePrincipals,
		PreRunE: func(_ *cobra.Command, args []string) (err error) {
			wanted, err = f.additions(args)
			return err
		},
	}
	f.add(cmd)
	return brief(cmd, func(ctx context.Context, c *client, _ []string) error {
		existing, err := c.acls(ctx, f.resources()...)
		if err != nil {
			return err
		}
		had := setOf(existing)
		added := slices.DeleteFunc(slices.Clone(wanted), func(a meta.ACL) bool { return had[a] })
		if !f.dryRun && len(added) > 0 {
			if err := c.createACLs(ctx, added); err != nil {
				return fmt.Errorf("cannot add the ACLs: %w", err)
			}
		}
		if old := len(wanted) - len(added); old > 0 {
			fmt.Fprintf(c.log, "%s %s there already.\n", count(old, "ACL"), plural(old, "was", "were"))
		}
		if f.consumer && len(f.groups) == 0 {
			fmt.Fprintln(c.log, "To join a group and commit offsets, a consumer also needs --group.")
		}
		return f.report(c, "Added", "Would add", added)
	})
}

func (f *aclFlags) additions(args []string) ([]meta.ACL, error) {
	if !f.namesOperations() {
		return nil, usagef("say what for: --producer, --consumer, or --operation as in '--operation read,describe'")
	}
	acls, err := f.spell(args)
	for _, a := range acls {
		if err := checkEffective(a); err != nil {
			return nil, err
		}
	}
	return acls, err
}

func setOf(acls []meta.ACL) map[meta.ACL]bool {
	set := make(map[meta.ACL]bool, len(acls))
	for _, a := range acls {
		set[a] = true
	}
	return set
}

func (c *client) createACLs(ctx context.Context, acls []meta.ACL) error {
	var req kmsg.CreateACLsRequest
	for _, a := range acls {
		req.Creations = append(req.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: a.Resource, ResourcePatternType: a.Pattern, ResourceName: a.Name,
			Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission,
		})
	}
	return retry(ctx, c.failingOver, func() error {
		resp, err := req.RequestWith(ctx, c.kafka)
		for i := 0; err == nil && i < len(resp.Results); i++ {
			err = brokerSays(resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage)
		}
		return err
	})
}

// report lists the ACLs that a command changed or, in a dry run, would.
func (f *aclFlags) report(c *client, did, would string, acls []meta.ACL) error {
	switch {
	case f.asJSON:
		return emitACLs(c.out, acls)
	case len(acls) == 0:
		return nil
	case f.dryRun:
		did = would
	}
	fmt.Fprintf(c.out, "%s %s.\n\n", did, count(len(acls), "ACL"))
	return writeACLs(c.out, acls)
}
