package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Change is one operation of an IncrementalAlterConfigs request.
type Change struct {
	Name  string
	Op    kmsg.IncrementalAlterConfigOp
	Value *string // nil only for a deletion
}

// AlterTopic applies changes to the own settings of an existing topic, and
// checks the result as CheckTopic does. It leaves old as it is.
func (b *Broker) AlterTopic(old map[string]string, changes []Change) (map[string]string, error) {
	if old == nil {
		old = map[string]string{}
	}
	next := topicView{b.inherited, maps.Clone(old)}
	if err := applyOnce(changes, next.apply); err != nil {
		return nil, err
	}
	return b.CheckTopic(old, next.own)
}

// applyOnce applies changes in order, unless one is malformed or two are to one setting.
func applyOnce(changes []Change, apply func(Change) error) error {
	seen := map[string]bool{}
	for _, c := range changes {
		if seen[c.Name] {
			return refusal{kerr.InvalidRequest, fmt.Sprintf("%.100q is changed twice", c.Name)}
		}
		seen[c.Name] = true
		if c.Value == nil && c.Op != kmsg.IncrementalAlterConfigOpDelete {
			return refusal{kerr.InvalidRequest, fmt.Sprintf("%.100q has a null value", c.Name)}
		}
	}
	for _, c := range changes {
		if err := apply(c); err != nil {
			return err
		}
	}
	return nil
}

func (v topicView) apply(c Change) error {
	if c.Op == kmsg.IncrementalAlterConfigOpDelete {
		delete(v.own, c.Name)
		return nil
	}
	s, err := topicSetting(c.Name)
	if err != nil {
		return err
	}
	if err := c.check(s); err != nil {
		return err
	}
	if c.Op == kmsg.IncrementalAlterConfigOpSet {
		v.own[c.Name] = *c.Value
	} else {
		v.own[c.Name] = editList(v.get(c.Name).list(), c)
	}
	return nil
}

// check refuses a change, other than a deletion, that cannot be made to s.
func (c Change) check(s *setting) error {
	switch {
	case c.Op == kmsg.IncrementalAlterConfigOpSet:
	case c.Op != kmsg.IncrementalAlterConfigOpAppend && c.Op != kmsg.IncrementalAlterConfigOpSubtract:
		return refusal{kerr.InvalidRequest, fmt.Sprintf("%d is not an operation on a setting", c.Op)}
	case s.kind.typ != kmsg.ConfigTypeList:
		return invalid("%s is not a list, so it can only be set or deleted", c.Name)
	}
	return nil
}

// editList appends the items of a change that a list lacks, or subtracts those
// that it has.
func editList(items []string, c Change) string {
	operands := split(strings.ToLower(*c.Value))
	if c.Op == kmsg.IncrementalAlterConfigOpAppend {
		items, operands = append(items, operands...), nil
	}
	skip := map[string]bool{}
	for _, item := range operands {
		skip[item] = true
	}
	items = slices.DeleteFunc(items, func(item string) bool {
		skipped := skip[item]
		skip[item] = true
		return skipped
	})
	return strings.Join(items, ",")
}
