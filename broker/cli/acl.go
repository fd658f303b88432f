package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
)

const userPrefix = "User:"

func aclCommand() *cobra.Command {
	return group("acl", "List, add and remove ACLs: who may do what", aclListCommand(), aclAddCommand(), aclRemoveCommand())
}

func somePrincipals(cmd *cobra.Command, args []string) error {
	if len(args) == 0 || slices.ContainsFunc(principals(args), func(p string) bool { return p == userPrefix }) {
		return usagef("name a principal, as in '%s billing --consumer --topic orders --group billing'", cmd.CommandPath())
	}
	return nil
}

// principalType is what a certificate's name, which may hold a colon too, does not begin with.
var principalType = regexp.MustCompile(`^\pL+:`)

// principals takes a name without a type for a user's.
func principals(args []string) (all []string) {
	for _, arg := range args {
		arg = strings.TrimSpace(arg)
		if kind := principalType.FindString(arg); kind == "" || strings.EqualFold(kind, userPrefix) {
			arg = userPrefix + strings.TrimSpace(arg[len(kind):])
		}
		all = append(all, arg)
	}
	return slices.Compact(slices.Sorted(slices.Values(all)))
}

// acls returns the ACLs that bear on any of these resources, or all if there are none.
func (c *client) acls(ctx context.Context, on ...aclResource) (acls []meta.ACL, err error) {
	everything := kmsg.DescribeACLsRequest{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeMatch,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
	for i := range max(len(on), 1) {
		req := everything
		if len(on) > 0 {
			req.ResourceType, req.ResourceName = on[i].kind, &on[i].name
		}
		resp, err := req.RequestWith(ctx, c.kafka)
		if err == nil {
			err = brokerSays(resp.ErrorCode, resp.ErrorMessage)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot read the ACLs: %w", err)
		}
		for _, r := range resp.Resources {
			for _, a := range r.ACLs {
				acls = append(acls, meta.ACL{
					Resource: r.ResourceType, Pattern: r.ResourcePatternType, Name: r.ResourceName,
					Principal: a.Principal, Host: a.Host, Operation: a.Operation, Permission: a.PermissionType,
				})
			}
		}
	}
	return inOrder(acls), nil
}

// inOrder sorts ACLs as a table shows them, with denials first, and drops repeats.
func inOrder(acls []meta.ACL) []meta.ACL {
	slices.SortFunc(acls, func(a, b meta.ACL) int {
		return cmp.Or(cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Permission, b.Permission),
			cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Pattern, b.Pattern),
			cmp.Compare(a.Host, b.Host), cmp.Compare(a.Operation, b.Operation))
	})
	return slices.Compact(acls)
}

type aclsJSON struct {
	ACLs []meta.ACLText `json:"acls"`
}

func emitACLs(out io.Writer, acls []meta.ACL) error {
	result := aclsJSON{[]meta.ACLText{}}
	for _, a := range acls {
		result.ACLs = append(result.ACLs, a.Text())
	}
	return emitJSON(out, result)
}

// writeACLs gives one row to the ACLs, which are in order, that differ only in their operation.
func writeACLs(out io.Writer, acls []meta.ACL) error {
	rows := table{{"PRINCIPAL", "PERMISSION", "RESOURCE", "NAME", "PATTERN", "HOST", "OPERATIONS"}}
	var last meta.ACL
	for _, a := range acls {
		t := a.Text()
		if last.Operation = a.Operation; last == a {
			row := rows[len(rows)-1]
			row[len(row)-1] += "," + t.Operation
		} else {
			rows.add(t.Principal, t.Permission, t.Resource, t.Name, t.Pattern, t.Host, t.Operation)
		}
		last = a
	}
	return rows.write(out)
}

// principalNames lists the users, and whoever else an ACL names.
func principalNames(ctx context.Context, c *client, cmd *cobra.Command) ([]string, error) {
	names, _ := userNames(ctx, c, cmd) // the ACLs may be readable all the same
	acls, err := c.acls(ctx)
	for _, a := range acls {
		names = append(names, strings.TrimPrefix(a.Principal, userPrefix))
	}
	return slices.Compact(slices.Sorted(slices.Values(names))), err
}
