package acl

import (
	"slices"
	"strings"
)

// A node is part of a radix tree of resource names, so the way to a name passes all its
// prefixes. It stands for the labels from the root down to its own. Nodes never change,
// and a nil one is an empty tree.
//
// Invariant: a node has rules, or at least two children.
type node struct {
	label             string
	literal, prefixed rules
	children          []child
}

type child struct {
	initial byte // of its label; no sibling has the same
	*node
}

// towards returns the index of the child by which rest goes on, or -1.
func (n *node) towards(rest string) int {
	return slices.IndexFunc(n.children, func(c child) bool { return c.initial == rest[0] })
}

// on returns the verdict of the patterns that match name.
func (n *node) on(c *Client, name string) (v verdict) {
	for n != nil {
		rest, within := strings.CutPrefix(name, n.label)
		if !within {
			break
		}
		if v = v.and(n.prefixed.on(c)); rest == "" {
			return v.and(n.literal.on(c))
		}
		i := n.towards(rest)
		if i < 0 {
			break
		}
		n, name = n.children[i].node, rest
	}
	return v
}

// allowsSome reports whether the client may do op to some name that a pattern in the tree
// matches, given the verdict on all of them. Literal denials can never cover a whole prefix.
func (n *node) allowsSome(c *Client, op Operation, above verdict) bool {
	if n == nil || above.deny.has(op) {
		return false
	}
	below := above.and(n.prefixed.on(c))
	for _, v := range [...]verdict{below, below.and(n.literal.on(c))} {
		if (v.allow &^ v.deny).has(op) {
			return true
		}
	}
	return slices.ContainsFunc(n.children, func(next child) bool { return next.allowsSome(c, op, below) })
}

// edited returns a tree in which edit has changed the rules of name. It shares with n all
// that is not on the way there.
func (n *node) edited(name string, edit func(*node)) *node {
	next := node{label: name}
	if n != nil {
		next = *n
	}
	shared := 0
	for shared < min(len(name), len(next.label)) && name[shared] == next.label[shared] {
		shared++
	}
	if shared < len(next.label) {
		tail := next
		tail.label = next.label[shared:]
		next = node{label: name[:shared], children: []child{{tail.label[0], &tail}}}
	}
	if rest := name[shared:]; rest == "" {
		edit(&next)
	} else {
		var old *node
		next.children = slices.Clone(next.children)
		if i := next.towards(rest); i >= 0 {
			old = next.children[i].node
			next.children = slices.Delete(next.children, i, i+1)
		}
		if below := old.edited(rest, edit); below != nil {
			next.children = append(next.children, child{rest[0], below})
		}
	}
	return next.pruned()
}

// pruned restores the invariant.
func (n *node) pruned() *node {
	switch {
	case len(n.literal) > 0 || len(n.prefixed) > 0 || len(n.children) > 1:
		return n
	case len(n.children) == 0:
		return nil
	}
	only := *n.children[0].node
	only.label = n.label + only.label
	return &only
}
