package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

func userCommand() *cobra.Command {
	return group("user", "List, create and delete SCRAM users, and set their passwords",
		userListCommand(), userCreateCommand(), userSetPasswordCommand(), userDeleteCommand())
}

func someUsers(cmd *cobra.Command, args []string) error {
	if len(args) == 0 || slices.Contains(args, "") {
		return usagef("name a user, as in '%s billing'", cmd.CommandPath())
	}
	return nil
}

func noSuchUser(name string) error {
	return fmt.Errorf("user %q does not exist; see 'firn user list', or make it with 'firn user create'", name)
}

// users returns the credentials of those named users that exist, or of all.
func (c *client) users(ctx context.Context, names ...string) (map[string][]kadm.CredInfo, error) {
	described, err := c.admin.DescribeUserSCRAMs(ctx, names...)
	users := map[string][]kadm.CredInfo{}
	for name, user := range described {
		switch {
		case user.Err == nil:
			users[name] = user.CredInfos
		case errors.Is(user.Err, kerr.ResourceNotFound):
		default:
			err = brokerError{user.Err, user.ErrMessage}
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the users: %w", err)
	}
	return users, nil
}

// alterUser makes one change, as a request may name a user only once.
func (c *client) alterUser(ctx context.Context, deletion []kadm.DeleteSCRAM, upsertion []kadm.UpsertSCRAM) error {
	return retry(ctx, c.failingOver, func() error {
		altered, err := c.admin.AlterUserSCRAMs(ctx, deletion, slices.Clone(upsertion)) // which it salts in place
		for _, user := range altered {
			// The credential was there just now, so an earlier try may have deleted it.
			if user.Err != nil && !errors.Is(user.Err, kerr.ResourceNotFound) {
				return brokerError{user.Err, user.ErrMessage}
			}
		}
		return err
	})
}

func userNames(ctx context.Context, c *client, _ *cobra.Command) ([]string, error) {
	users, err := c.users(ctx)
	return slices.Sorted(maps.Keys(users)), err
}
