package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/quota"
)

// Kafka's types of entity.
const (
	userEntity   = "user"
	clientEntity = "client-id"
)

func quotaCommand() *cobra.Command {
	return group("quota", "List, set and delete the rate limits of users and client ids", quotaListCommand(), quotaSetCommand(), quotaDeleteCommand())
}

// rates are the limits that a quota can have, in the order of a table's columns.
var rates = []struct {
	kind        quota.Kind
	flag, usage string
}{
	{quota.Produce, "produce", "the `size` that may be produced each second, to each broker"},
	{quota.Fetch, "consume", "the `size` that may be consumed each second, from each broker"},
	{quota.ColdRead, "cold-read", "the `size` that each broker may download from the bucket for it each second"},
}

// entityFlags name whom a quota is for.
type entityFlags meta.Entity

func (f *entityFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&f.User.Name, "user", "u", "", "the user's `name`")
	cmd.Flags().BoolVar(&f.User.Default, "default-user", false, "each user that has no quota of its own")
	cmd.Flags().StringVar(&f.ClientID.Name, "client-id", "", "the client id, as `text`")
	cmd.Flags().BoolVar(&f.ClientID.Default, "default-client-id", false, "each client id that has no quota of its own")
}

func (f *entityFlags) check(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return usagef("unexpected argument %q; name a user with --user, or a client id with --client-id", args[0])
	}
	f.User.Name = strings.TrimPrefix(f.User.Name, userPrefix) // as an ACL has it
	for flag, name := range map[string]meta.QuotaName{userEntity: f.User, clientEntity: f.ClientID} {
		switch given := cmd.Flags().Changed(flag); {
		case given && name.Default:
			return usagef("give either --%s or --default-%[1]s", flag)
		case given && name.Name == "":
			return usagef("--%s is empty", flag)
		case name.Name == meta.Wildcard || name.Name == defaultName:
			return usagef("for each one that has no quota of its own, write --default-%s", flag)
		}
	}
	if *f == (entityFlags{}) {
		return usagef("say whose quota: --user, --default-user, --client-id or --default-client-id")
	}
	return nil
}

// alterQuota changes the limits of the entity that f names.
func (c *client) alterQuota(ctx context.Context, f entityFlags, ops []kmsg.AlterClientQuotasRequestEntryOp) error {
	entry := kmsg.AlterClientQuotasRequestEntry{Ops: ops}
	for kind, name := range map[string]meta.QuotaName{userEntity: f.User, clientEntity: f.ClientID} {
		switch {
		case name.Default:
			entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasRequestEntryEntity{Type: kind})
		case name.Name != "":
			entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasRequestEntryEntity{Type: kind, Name: &name.Name})
		}
	}
	req := kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{entry}}
	err := retry(ctx, c.failingOver, func() error {
		resp, err := req.RequestWith(ctx, c.kafka)
		if err != nil || len(resp.Entries) == 0 {
			return err
		}
		return brokerSays(resp.Entries[0].ErrorCode, resp.Entries[0].ErrorMessage)
	})
	if err != nil {
		return fmt.Errorf("cannot change the quota: %w", err)
	}
	return nil
}
