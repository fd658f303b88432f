package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/firn/firn/broker/internal/meta"
)

func userDeleteCommand() *cobra.Command {
	return brief(&cobra.Command{
		Use:   "delete USER...",
		Short: "Delete SCRAM users",
		Long: `Delete SCRAM users. They can no longer log in. Their ACLs and quotas stay, and so
do their connections, until connections.max.reauth.ms if that is set.`,
		Example: "  firn user delete billing",
		Args:    someUsers,
	}, deleteUsers)
}

func deleteUsers(ctx context.Context, c *client, names []string) error {
	// With one name mistyped the others are in doubt too, so nothing is deleted.
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	users, err := c.users(ctx, names...)
	if err != nil {
		return err
	}
	for _, name := range names {
		if users[name] == nil {
			return noSuchUser(name)
		}
	}
	acls, _ := c.acls(ctx) // There may be no authorizer; they are only for a note.
	for _, name := range names {
		for _, info := range users[name] {
			if err := c.alterUser(ctx, []kadm.DeleteSCRAM{{User: name, Mechanism: info.Mechanism}}, nil); err != nil {
				return fmt.Errorf("cannot delete user %q: %w", name, err)
			}
		}
		fmt.Fprintf(c.out, "Deleted user %s.\n", printable(name))
		if slices.ContainsFunc(acls, func(a meta.ACL) bool { return a.Principal == userPrefix+name }) {
			fmt.Fprintln(c.log, "Its ACLs stay, and hold for its open connections and for any new user of that name. 'firn acl remove' takes them away with --all.")
		}
	}
	return nil
}
