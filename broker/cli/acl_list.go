package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/firn/firn/broker/internal/meta"
)

func aclListCommand() *cobra.Command {
	var on resourceFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list [PRINCIPAL...]",
		Aliases: []string{"ls"},
		Short:   "List the ACLs, or those that bear on some principals or resources",
		Long: `List the ACLs, or those that bear on some principals or resources. That includes
the ones for every user, for every name and for a prefix.`,
		Example: `  firn acl list
  firn acl list billing
  firn acl list --topic orders --json`,
	}
	on.add(cmd)
	offerJSON(cmd, &asJSON)
	return brief(cmd, func(ctx context.Context, c *client, args []string) error {
		acls, err := c.acls(ctx, on.resources()...)
		if err != nil {
			return err
		}
		if wanted := append(principals(args), userPrefix+meta.Wildcard); len(args) > 0 {
			acls = slices.DeleteFunc(acls, func(a meta.ACL) bool { return !slices.Contains(wanted, a.Principal) })
		}
		switch {
		case asJSON:
			return emitACLs(c.out, acls)
		case len(acls) > 0:
			return writeACLs(c.out, acls)
		case len(args)+len(on.resources()) > 0:
			fmt.Fprintln(c.log, "No ACL bears on that. 'firn acl list' shows them all.")
		default:
			fmt.Fprintln(c.log, "There are no ACLs. Add some with 'firn acl add'.")
		}
		return nil
	})
}
