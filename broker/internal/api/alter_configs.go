// AlterConfigs, versions 0 to 2.

package api

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/meta"
)

var errRepeatedResource = meta.Refuse(kerr.InvalidRequest, "the request names this resource more than once")

// An edit returns the successor of a resource's own settings. It may run more than
// once, if another change gets in first.
type edit func(old map[string]string) (map[string]string, error)

// rules judge a resource's settings: as a whole, or as changes to them.
type rules struct {
	check func(old, next map[string]string) (map[string]string, error)
	alter func(old map[string]string, changes []config.Change) (map[string]string, error)
}

// A wish is what a request wants done to a resource, whose kind gives the rules.
type wish func(rules) edit

// alterConfigs replaces all of a resource's own settings: those that the request
// leaves out go back to their defaults.
func (c *call) alterConfigs(ctx context.Context, req *kmsg.AlterConfigsRequest, resp *kmsg.AlterConfigsResponse) {
	ctx, progress, cancel := untilStalled(ctx)
	defer cancel()
	key := func(r kmsg.AlterConfigsRequestResource) resource { return resource{r.ResourceType, r.ResourceName} }
	for in, repeated := range distinct(req.Resources, key) {
		err := errRepeatedResource
		if !repeated {
			err = c.alter(ctx, key(in), replacement(in.Configs), req.ValidateOnly)
			progress()
		}
		out := kmsg.AlterConfigsResponseResource{ResourceType: in.ResourceType, ResourceName: in.ResourceName}
		out.ErrorCode, out.ErrorMessage = c.explain(err)
		resp.Resources = append(resp.Resources, out)
	}
}

func replacement(configs []kmsg.AlterConfigsRequestResourceConfig) wish {
	return func(r rules) edit {
		return func(old map[string]string) (map[string]string, error) {
			next := make(map[string]string, len(configs))
			for _, setting := range configs {
				if _, repeated := next[setting.Name]; repeated {
					return nil, meta.Refuse(kerr.InvalidRequest, "%s is given more than once", setting.Name)
				}
				if setting.Value == nil {
					return nil, meta.Refuse(kerr.InvalidRequest, "%s has no value", setting.Name)
				}
				next[setting.Name] = *setting.Value
			}
			if old == nil {
				old = map[string]string{} // nil would mean a new topic
			}
			return r.check(old, next)
		}
	}
}

// alter returns once the edited settings are in force on this broker.
func (c *call) alter(ctx context.Context, r resource, wanted wish, validateOnly bool) error {
	if err := c.client.Check(acl.AlterConfigs, r.guard()); err != nil {
		return err
	}
	switch r.kind {
	case kmsg.ConfigResourceTypeTopic:
		return c.alterTopic(ctx, r.name, wanted, validateOnly)
	case kmsg.ConfigResourceTypeBroker:
		return c.alterBroker(ctx, r.name, wanted, validateOnly)
	case kmsg.ConfigResourceTypeGroupConfig:
		return c.alterGroup(ctx, r.name, wanted, validateOnly)
	default:
		return r.unsupported()
	}
}

func (c *call) alterTopic(ctx context.Context, name string, wanted wish, validateOnly bool) error {
	im, err := c.currentImage(ctx)
	if err != nil {
		return err
	}
	defaults := c.settings.At(im)
	change := wanted(rules{defaults.CheckTopic, defaults.AlterTopic})
	t, err := findLegalTopic(im, name)
	switch {
	case name == "":
		return meta.Refuse(kerr.InvalidRequest, "name a topic; the defaults of all topics are settings of the brokers")
	case unknown(err):
		// As in Kafka, a change that no retry can make good is refused as such.
		_, invalid := change(map[string]string{})
		return cmp.Or(invalid, err)
	case err != nil:
		return err
	}
	safely := c.safeFor(t, defaults, change)
	if validateOnly {
		_, err := safely(t.Config)
		return err
	}
	revision, err := c.cluster.AlterTopicConfig(ctx, t.ID, safely)
	if err != nil {
		return err
	}
	c.logger.Info("changed a topic's settings", "topic", t.Name)
	return c.replicas.Await(ctx, revision)
}

// safeFor adds to an edit the rules that depend on the topic, and not only on its settings.
func (c *call) safeFor(t *meta.Topic, defaults *config.Broker, change edit) edit {
	return func(old map[string]string) (map[string]string, error) {
		next, err := change(old)
		if err == nil && t.Cold() {
			// An upload that commits after this is for the partition's log to deal with.
			err = defaults.CheckCold(old, next)
		}
		if err != nil {
			return nil, err
		}
		return c.internal[t.Name].keepSafe(next)
	}
}

func (c *call) alterBroker(ctx context.Context, name string, wanted wish, validateOnly bool) error {
	id, err := c.brokerNamed(name)
	if err != nil {
		return err
	}
	im, err := c.currentImage(ctx)
	if err != nil {
		return err
	}
	scope := c.settings.LiveScope(im, id)
	change := wanted(rules{scope.Check, scope.Alter})
	if validateOnly {
		_, err := change(im.BrokerConfig(id))
		return err
	}
	revision, err := c.cluster.AlterBrokerConfig(ctx, id, change)
	if err != nil {
		return err
	}
	c.logger.Info("changed live settings", "broker", cmp.Or(name, "all"))
	return c.replicas.Await(ctx, revision)
}

func (c *call) alterGroup(ctx context.Context, id string, wanted wish, validateOnly bool) error {
	if id == "" {
		return errUnnamedGroup
	}
	im, err := c.currentImage(ctx)
	if err != nil {
		return err
	}
	change := wanted(rules{c.settings.CheckGroup, c.settings.AlterGroup})
	if validateOnly {
		_, err := change(im.GroupConfig(id))
		return err
	}
	revision, err := c.cluster.AlterGroupConfig(ctx, id, change)
	if err != nil {
		return err
	}
	c.logger.Info("changed a group's settings", "group", id)
	return c.replicas.Await(ctx, revision)
}
