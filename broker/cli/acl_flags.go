package cli

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/meta"
)

type aclResource struct {
	kind kmsg.ACLResourceType
	name string
}

// operationsByKind gives operations for some kinds of resource.
type operationsByKind map[kmsg.ACLResourceType][]kmsg.ACLOperation

// The operations that mean something for a resource, and those of kafka-acls's roles.
var (
	resourceOperations = operationsByKind{
		kmsg.ACLResourceTypeTopic: {
			kmsg.ACLOperationAll, kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationCreate, kmsg.ACLOperationDelete,
			kmsg.ACLOperationAlter, kmsg.ACLOperationDescribe, kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs,
		},
		kmsg.ACLResourceTypeGroup: {
			kmsg.ACLOperationAll, kmsg.ACLOperationRead, kmsg.ACLOperationDelete, kmsg.ACLOperationDescribe,
			kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs,
		},
		kmsg.ACLResourceTypeCluster: {
			kmsg.ACLOperationAll, kmsg.ACLOperationCreate, kmsg.ACLOperationDelete, kmsg.ACLOperationAlter, kmsg.ACLOperationDescribe,
			kmsg.ACLOperationClusterAction, kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationAlterConfigs, kmsg.ACLOperationIdempotentWrite,
		},
		kmsg.ACLResourceTypeTransactionalId: {kmsg.ACLOperationAll, kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe},
	}
	producerRole = operationsByKind{
		kmsg.ACLResourceTypeTopic:           {kmsg.ACLOperationWrite, kmsg.ACLOperationCreate, kmsg.ACLOperationDescribe},
		kmsg.ACLResourceTypeTransactionalId: {kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe},
	}
	consumerRole = operationsByKind{
		kmsg.ACLResourceTypeTopic: {kmsg.ACLOperationRead, kmsg.ACLOperationDescribe},
		kmsg.ACLResourceTypeGroup: {kmsg.ACLOperationRead},
	}
)

// operationWords words these operations or, without any, all that a resource has.
func operationWords(operations ...kmsg.ACLOperation) (words []string) {
	if len(operations) == 0 {
		operations = slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(resourceOperations))...))))
	}
	for _, op := range operations {
		words = append(words, meta.ACL{Operation: op}.Text().Operation)
	}
	return words
}

// resourceFlags name the resources of an acl command.
type resourceFlags struct {
	topics, groups, transactionalIDs []string
	cluster                          bool
}

func (f *resourceFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringSliceVarP(&f.topics, "topic", "t", nil, "a topic's `name`, or several with commas; '*' is every topic")
	cmd.Flags().StringArrayVarP(&f.groups, "group", "g", nil, "a group's `id`, or '*'; repeatable")
	cmd.Flags().StringArrayVar(&f.transactionalIDs, "transactional-id", nil, "a transactional id, or '*', as `text`; repeatable")
	cmd.Flags().BoolVar(&f.cluster, "cluster", false, "the cluster itself")
}

func (f *resourceFlags) resources() (all []aclResource) {
	for _, name := range f.topics {
		all = append(all, aclResource{kmsg.ACLResourceTypeTopic, strings.TrimSpace(name)})
	}
	for _, id := range f.groups {
		all = append(all, aclResource{kmsg.ACLResourceTypeGroup, id})
	}
	for _, id := range f.transactionalIDs {
		all = append(all, aclResource{kmsg.ACLResourceTypeTransactionalId, id})
	}
	if f.cluster {
		all = append(all, aclResource{kmsg.ACLResourceTypeCluster, meta.ClusterResource})
	}
	return all
}

// aclFlags spell out ACLs, for add and remove.
type aclFlags struct {
	resourceFlags
	operations, hosts                  []string
	prefixed, producer, consumer, deny bool
	dryRun, asJSON                     bool
}

func (f *aclFlags) add(cmd *cobra.Command) {
	f.resourceFlags.add(cmd)
	cmd.Flags().BoolVar(&f.prefixed, "prefixed", false, "every name that begins with one of those given")
	cmd.Flags().StringSliceVarP(&f.operations, "operation", "o", nil, "an `operation` such as read, write or all, or several with commas")
	cmd.Flags().BoolVar(&f.producer, "producer", false, "write, create and describe on the topics; write and describe on the transactional ids")
	cmd.Flags().BoolVar(&f.consumer, "consumer", false, "read and describe on the topics; read on the groups")
	cmd.Flags().StringSliceVar(&f.hosts, "host", nil, "the client's IP `address` or range, or several with commas")
	cmd.Flags().BoolVar(&f.deny, "deny", false, "a denial, which outweighs every allowance")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "list the ACLs, and change nothing")
	offerJSON(cmd, &f.asJSON)
}

func (f *aclFlags) namesOperations() bool { return f.producer || f.consumer || len(f.operations) > 0 }

// spell returns, in order, an ACL for each combination of what the command line names.
// If it names no operation, they have the operation ANY.
func (f *aclFlags) spell(args []string) (acls []meta.ACL, err error) {
	resources := f.resources()
	switch {
	case len(resources) == 0:
		return nil, usagef("name a resource, with --topic, --group, --transactional-id or --cluster")
	case f.deny && (f.producer || f.consumer):
		return nil, usagef("--deny takes --operation, as in '--deny --operation write': to deny a whole role would hide the topics too")
	}
	hosts := f.hosts
	if len(hosts) == 0 {
		hosts = []string{meta.Wildcard}
	}
	a := meta.ACL{Permission: kmsg.ACLPermissionTypeAllow}
	if f.deny {
		a.Permission = kmsg.ACLPermissionTypeDeny
	}
	for _, r := range resources {
		a.Resource, a.Name, a.Pattern = r.kind, r.name, kmsg.ACLResourcePatternTypeLiteral
		if f.prefixed && r.kind != kmsg.ACLResourceTypeCluster && r.name != meta.Wildcard {
			a.Pattern = kmsg.ACLResourcePatternTypePrefixed
		}
		operations, err := f.operationsOn(r.kind)
		if err != nil {
			return nil, err
		}
		for _, a.Principal = range principals(args) {
			for _, host := range hosts {
				a.Host = strings.TrimSpace(host)
				for _, a.Operation = range operations {
					acls = append(acls, a)
				}
			}
		}
	}
	return inOrder(acls), nil
}

func (f *aclFlags) operationsOn(kind kmsg.ACLResourceType) (operations []kmsg.ACLOperation, _ error) {
	if !f.namesOperations() {
		return []kmsg.ACLOperation{kmsg.ACLOperationAny}, nil
	}
	if f.producer {
		operations = append(operations, producerRole[kind]...)
	}
	if f.consumer {
		operations = append(operations, consumerRole[kind]...)
	}
	flag, known := "--"+meta.ACL{Resource: kind}.Text().Resource, resourceOperations[kind]
	for _, word := range f.operations {
		op, err := kmsg.ParseACLOperation(word)
		if err != nil || !slices.Contains(known, op) {
			return nil, usagef("%s has no operation %q; it has %s", flag, word, inWords(operationWords(known...), len(known)))
		}
		operations = append(operations, op)
	}
	if len(operations) == 0 {
		return nil, usagef("%s is no part of that role: --producer takes --topic and --transactional-id, and --consumer --topic and --group", flag)
	}
	return operations, nil
}

// checkEffective refuses an ACL that a broker would store, and that would never apply.
func checkEffective(a meta.ACL) error {
	_, notAddress := netip.ParseAddr(a.Host)
	_, notRange := netip.ParsePrefix(a.Host)
	switch flag := "--" + a.Text().Resource; {
	case !strings.HasPrefix(a.Principal, userPrefix):
		return usagef("every client is a user, so an ACL for %q would never apply; for a user whose name has a colon, write %q", a.Principal, userPrefix+a.Principal)
	case a.Host != meta.Wildcard && notAddress != nil && notRange != nil:
		return usagef("--host takes an IP address or a range such as 10.0.0.0/8, not %q: brokers do not look names up", a.Host)
	case a.Name != meta.Wildcard && strings.HasSuffix(a.Name, meta.Wildcard):
		return usagef("'*' is a wildcard only by itself; for every name that begins so, write %s %q --prefixed", flag, strings.TrimRight(a.Name, meta.Wildcard))
	case a.Name != meta.Wildcard && a.Resource == kmsg.ACLResourceTypeTopic && a.Pattern == kmsg.ACLResourcePatternTypeLiteral:
		if err := meta.CheckName(a.Name); err != nil {
			return usageError{err}
		}
	}
	if err := a.Check(); err != nil {
		return usageError{err}
	}
	return nil
}
