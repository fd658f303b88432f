package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
)

// filtersPerRequest keeps a request of the longest ACLs within a broker's limit.
const filtersPerRequest = 500

func aclRemoveCommand() *cobra.Command {
	var f aclFlags
	var all bool
	var selected func(meta.ACL) bool
	cmd := &cobra.Command{
		Use:     "remove PRINCIPAL...",
		Aliases: []string{"rm", "delete"},
		Short:   "Remove the ACLs that add makes with the same flags",
		Long: `Remove the ACLs that add makes with the same flags. Without a role or --operation
it removes them for every operation, and without --host for every host.`,
		Example: `  firn acl remove billing --producer --topic invoices
  firn acl remove reader --topic logs- --prefixed
  firn acl remove billing --all --dry-run`,
		Args: somePrincipals,
		PreRunE: func(_ *cobra.Command, args []string) (err error) {
			selected, err = f.removals(args, all)
			return err
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "every ACL that names these principals, denials too")
	f.add(cmd)
	return brief(cmd, func(ctx context.Context, c *client, _ []string) error {
		acls, err := c.acls(ctx, f.resources()...)
		if err != nil {
			return err
		}
		if acls = slices.DeleteFunc(acls, func(a meta.ACL) bool { return !selected(a) }); len(acls) == 0 {
			return errors.New("there is no such ACL; see 'firn acl list'\nA denial takes --deny, and an ACL for a prefix --prefixed")
		}
		if !f.dryRun {
			if err := c.deleteACLs(ctx, acls); err != nil {
				return fmt.Errorf("cannot remove the ACLs: %w", err)
			}
		}
		return f.report(c, "Removed", "Would remove", acls)
	})
}

// removals returns the test of whether the command line names an ACL.
func (f *aclFlags) removals(args []string, all bool) (func(meta.ACL) bool, error) {
	switch narrowed := len(f.resources())+len(f.hosts) > 0 || f.namesOperations() || f.deny || f.prefixed; {
	case all && narrowed:
		return nil, usagef("--all removes every ACL of a principal, so it takes no flag that picks some")
	case all:
		named := principals(args)
		return func(a meta.ACL) bool { return slices.Contains(named, a.Principal) }, nil
	case !narrowed:
		return nil, usagef("name the ACLs with the flags that added them, or give --all")
	}
	acls, err := f.spell(args)
	named := setOf(acls)
	return func(a meta.ACL) bool {
		if !f.namesOperations() {
			a.Operation = kmsg.ACLOperationAny
		}
		if len(f.hosts) == 0 {
			a.Host = meta.Wildcard
		}
		return named[a]
	}, err
}

// deleteACLs takes allowances away first, so that none outlasts its denial.
func (c *client) deleteACLs(ctx context.Context, acls []meta.ACL) error {
	acls = slices.SortedStableFunc(slices.Values(acls), func(a, b meta.ACL) int { return cmp.Compare(b.Permission, a.Permission) })
	for batch := range slices.Chunk(acls, filtersPerRequest) {
		var req kmsg.DeleteACLsRequest
		for _, a := range batch {
			req.Filters = append(req.Filters, kmsg.DeleteACLsRequestFilter{
				ResourceType: a.Resource, ResourcePatternType: a.Pattern, ResourceName: &a.Name,
				Principal: &a.Principal, Host: &a.Host, Operation: a.Operation, PermissionType: a.Permission,
			})
		}
		if err := retry(ctx, c.failingOver, func() error { return deletionError(req.RequestWith(ctx, c.kafka)) }); err != nil {
			return err
		}
	}
	return nil
}

func deletionError(resp *kmsg.DeleteACLsResponse, err error) error {
	if err != nil {
		return err
	}
	for _, result := range resp.Results {
		err = cmp.Or(err, brokerSays(result.ErrorCode, result.ErrorMessage))
		for _, a := range result.MatchingACLs {
			err = cmp.Or(err, brokerSays(a.ErrorCode, a.ErrorMessage))
		}
	}
	return err
}
