package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
)

func groupCommand() *cobra.Command {
	return group("group", "Inspect, reset and delete consumer groups",
		groupListCommand(), groupDescribeCommand(), groupResetCommand(), groupDeleteCommand())
}

func someGroups(cmd *cobra.Command, args []string) error {
	if len(args) == 0 || slices.Contains(args, "") {
		return usagef("name a group, as in '%s billing'", cmd.CommandPath())
	}
	return nil
}

func oneGroup(cmd *cobra.Command, args []string) error {
	if len(args) > 1 {
		return usagef("expected one group, got %q; a value that holds a space needs quotes", args)
	}
	return someGroups(cmd, args)
}

func noSuchGroup(id string) error {
	return fmt.Errorf("group %q does not exist; see 'firn group list'", id)
}

// groupInUse words the refusal to do something to a group that has members.
func groupInUse(verb, id string) error {
	return fmt.Errorf("cannot %s group %q while it has members: stop its consumers first; 'firn group describe' lists them\n"+
		"One that was killed stays a member until its session times out", verb, id)
}

// uncoordinated reports whether a group's coordinator is changing, or still loading.
func uncoordinated(err error) bool {
	return errors.Is(err, kerr.CoordinatorNotAvailable) || errors.Is(err, kerr.CoordinatorLoadInProgress) || errors.Is(err, kerr.NotCoordinator)
}

// coordinated repeats a request to coordinators until they are ready for it.
func (c *client) coordinated(ctx context.Context, ask func() error) error {
	err := retry(ctx, func(err error) bool { return uncoordinated(err) || c.failingOver(err) }, ask)
	if uncoordinated(err) {
		return fmt.Errorf("no coordinator is ready: %w\nSee 'firn cluster status'. A new cluster needs as many brokers as offsets.topic.replication.factor", err)
	}
	return err
}
