package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
)

func groupDeleteCommand() *cobra.Command {
	return brief(&cobra.Command{
		Use:     "delete GROUP...",
		Short:   "Delete groups that have no members, and their committed offsets",
		Example: "  firn group delete billing",
		Args:    someGroups,
	}, deleteGroups)
}

func deleteGroups(ctx context.Context, c *client, ids []string) error {
	// With one name mistyped the others are in doubt too, so nothing is deleted.
	ids = slices.Compact(slices.Sorted(slices.Values(ids)))
	groups, err := c.groups(ctx, ids)
	if err != nil {
		return err
	}
	for _, id := range ids {
		if groups[id] == nil {
			return noSuchGroup(id)
		}
		if len(groups[id].members) > 0 {
			return groupInUse("delete", id)
		}
	}
	for _, id := range ids {
		err := c.coordinated(ctx, func() error {
			_, err := c.admin.DeleteGroup(ctx, id)
			return err
		})
		if errors.Is(err, kerr.NonEmptyGroup) {
			return groupInUse("delete", id)
		}
		// It was there just now, so an earlier try may have deleted it.
		if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return fmt.Errorf("cannot delete group %q: %w", id, err)
		}
		fmt.Fprintf(c.out, "Deleted group %s.\n", printable(id))
	}
	return nil
}
