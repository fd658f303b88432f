package differential

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// unknownNumber is in none of the enumerations of an ACL.
const unknownNumber = 99

// playACLs creates, describes and deletes ACLs of every kind, and some that cannot be.
func (h *history) playACLs() {
	h.send(1, &kmsg.DeleteACLsRequest{Version: 3, Filters: []kmsg.DeleteACLsRequestFilter{everyACL}})
	for range 60 {
		h.play(3, h.createACLs, h.createACLs, h.createACLs, h.deleteACLs)
		h.settleMetadata()
		h.play(8, h.describeACLs)
	}
	for _, spoil := range []func(*kmsg.CreateACLsRequestCreation){
		func(a *kmsg.CreateACLsRequestCreation) { a.ResourceType = kmsg.ACLResourceTypeAny },
		func(a *kmsg.CreateACLsRequestCreation) { a.ResourcePatternType = kmsg.ACLResourcePatternTypeMatch },
		func(a *kmsg.CreateACLsRequestCreation) { a.Operation = kmsg.ACLOperationAny },
		func(a *kmsg.CreateACLsRequestCreation) { a.PermissionType = kmsg.ACLPermissionTypeUnknown },
	} {
		a := h.guestsACL()
		spoil(&a)
		h.provoke(kafkaFails)
		h.send(1, &kmsg.CreateACLsRequest{Version: 3, Creations: []kmsg.CreateACLsRequestCreation{a}})
	}
	h.checkCompared(kmsg.CreateACLs, kmsg.DescribeACLs, kmsg.DeleteACLs)
}

// checkCompared is checkCoverage for some requests that take a guarded world.
func (h *history) checkCompared(keys ...kmsg.Key) {
	for i, d := range differences {
		if d.guarded && d.provoked && slices.Contains(keys, d.keys[0]) && !h.met[i] {
			h.t.Errorf("no answer showed the difference %q", d.name)
		}
	}
	for _, key := range keys {
		for version := range key.Request().MaxVersion() + 1 {
			if h.compared[apiVersion{key, version}].withoutError == 0 {
				h.t.Errorf("%s version %d was never compared in an answer without an error", key.Name(), version)
			}
		}
	}
}

// anyACL draws from so few values that filters match.
func (h *history) anyACL() kmsg.CreateACLsRequestCreation {
	a := kmsg.CreateACLsRequestCreation{
		ResourceType:        mostly(h, kmsg.ACLResourceType(pick(h, 2, 2, 2, 3, 4, 5, 6, 7)), unknownNumber),
		ResourcePatternType: mostly(h, pick(h, kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLResourcePatternTypePrefixed), unknownNumber),
		ResourceName:        mostly(h, pick(h, "*", "a", "a/b", "a/b é"), "", "kafka-cluster"),
		Principal:           mostly(h, pick(h, "User:billing", "User:*"), "Group:a:b", "User:", ":", "billing", ""),
		Host:                mostly(h, pick(h, "*", "10.0.0.1"), "", "till", "10.0.0.0/8", "10.0.0.1/8", "10.0.0.0/33", "::/0", "a/b"),
		Operation:           mostly(h, pick(h, kmsg.ACLOperationAll, kmsg.ACLOperationRead), kmsg.ACLOperation(2+h.IntN(15)), unknownNumber),
		PermissionType:      mostly(h, pick(h, kmsg.ACLPermissionTypeAllow, kmsg.ACLPermissionTypeDeny), unknownNumber),
	}
	if a.ResourceType == kmsg.ACLResourceTypeCluster {
		a.ResourceName = mostly(h, "kafka-cluster", a.ResourceName)
	}
	return a
}

// anyFilter has an ACL's value in about one of every n fields, and takes any in the rest.
func (h *history) anyFilter(n int) kmsg.DeleteACLsRequestFilter {
	a, f := h.anyACL(), everyACL
	f.ResourcePatternType = pick(h, f.ResourcePatternType, kmsg.ACLResourcePatternTypeMatch, a.ResourcePatternType)
	for _, narrow := range []func(){
		func() { f.ResourceType = a.ResourceType }, func() { f.ResourceName = &a.ResourceName },
		func() { f.Principal = &a.Principal }, func() { f.Host = &a.Host },
		func() { f.Operation = a.Operation }, func() { f.PermissionType = a.PermissionType },
	} {
		if h.oneIn(n) {
			narrow()
		}
	}
	return f
}

func (h *history) createACLs() {
	h.send(1, &kmsg.CreateACLsRequest{Version: h.version(kmsg.CreateACLs), Creations: some(h, h.anyACL)})
}

func (h *history) deleteACLs() {
	h.send(1, &kmsg.DeleteACLsRequest{Version: h.version(kmsg.DeleteACLs), Filters: some(h, func() kmsg.DeleteACLsRequestFilter { return h.anyFilter(2) })})
}

func (h *history) describeACLs() {
	f := h.anyFilter(3)
	h.send(1, &kmsg.DescribeACLsRequest{
		Version: h.version(kmsg.DescribeACLs), ResourceType: f.ResourceType, ResourcePatternType: f.ResourcePatternType, ResourceName: f.ResourceName,
		Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
	})
}
