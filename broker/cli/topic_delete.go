package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
)

func topicDeleteCommand() *cobra.Command {
	return brief(&cobra.Command{
		Use:     "delete TOPIC...",
		Short:   "Delete topics and their records, from both tiers",
		Example: "  firn topic delete orders payments",
		Args:    someTopics,
	}, deleteTopics)
}

func deleteTopics(ctx context.Context, c *client, names []string) error {
	// With one name mistyped the others are in doubt too, so nothing is deleted.
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if _, err := c.topics(ctx, names...); err != nil {
		return err
	}
	for _, name := range names {
		var deleted kadm.DeleteTopicResponse
		err := retry(ctx, c.failingOver, func() (err error) {
			deleted, err = c.admin.DeleteTopic(ctx, name)
			return err
		})
		if err != nil {
			return refusal("delete", name, err, deleted.ErrMessage)
		}
		fmt.Fprintf(c.out, "Deleted topic %s.\n", printable(name))
	}
	return nil
}
