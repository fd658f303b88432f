package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
)

func userListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the SCRAM users, with their mechanisms",
		Example: "  firn user list",
		Args:    noArgs,
	}
	offerJSON(cmd, &asJSON)
	return brief(cmd, func(ctx context.Context, c *client, _ []string) error { return listUsers(ctx, c, asJSON) })
}

type userListJSON struct {
	Users []userJSON `json:"users"`
}

type userJSON struct {
	User        string           `json:"user"`
	Credentials []credentialJSON `json:"credentials"`
}

type credentialJSON struct {
	Mechanism  string `json:"mechanism"`
	Iterations int32  `json:"iterations"`
}

func newUserJSON(name string, credentials []kadm.CredInfo) userJSON {
	user := userJSON{User: name}
	for _, info := range credentials {
		user.Credentials = append(user.Credentials, credentialJSON{info.Mechanism.String(), info.Iterations})
	}
	return user
}

func listUsers(ctx context.Context, c *client, asJSON bool) error {
	users, err := c.users(ctx)
	if err != nil {
		return err
	}
	result, rows := userListJSON{[]userJSON{}}, table{{"USER", "MECHANISMS", "ITERATIONS"}}
	for _, name := range slices.Sorted(maps.Keys(users)) {
		var iterations []string
		for _, info := range users[name] {
			iterations = append(iterations, decimal(info.Iterations))
		}
		rows.add(name, strings.Join(mechanismNames(users[name]), ","), strings.Join(slices.Compact(iterations), ","))
		result.Users = append(result.Users, newUserJSON(name, users[name]))
	}
	switch {
	case asJSON:
		return emitJSON(c.out, result)
	case len(users) == 0:
		fmt.Fprintln(c.log, "There are no SCRAM users. Make one with 'firn user create'.")
		return nil
	}
	return rows.write(c.out)
}

func mechanismNames(credentials []kadm.CredInfo) (names []string) {
	for _, info := range credentials {
		names = append(names, info.Mechanism.String())
	}
	return names
}
