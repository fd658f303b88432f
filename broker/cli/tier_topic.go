package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/firn/firn/broker/internal/backup"
	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/tier"
)

// topicAndBucket sorts out the arguments TOPIC and BUCKET, which may come in either order.
// One that is alone is the bucket only if it looks like one.
func topicAndBucket(args []string) (topic, bucket string) {
	likeness := func(arg string) int {
		switch {
		case meta.CheckName(arg) != nil && strings.ContainsAny(arg, "/."):
			return 2
		case strings.HasSuffix(arg, ".properties"):
			return 1
		}
		return 0
	}
	padded := append(slices.Clone(args), "", "")
	topic, bucket = strings.TrimSpace(padded[0]), padded[1]
	if likeness(topic) > likeness(strings.TrimSpace(bucket)) {
		return strings.TrimSpace(bucket), padded[0]
	}
	return topic, bucket
}

var strayOverride = regexp.MustCompile(`^[^/]*=`)

// atMostTopicAndBucket quotes no argument, since a stray one may be a secret.
func atMostTopicAndBucket(_ *cobra.Command, args []string) error {
	switch topic, _ := topicAndBucket(args); {
	case slices.ContainsFunc(args, strayOverride.MatchString):
		return usagef("each key=value needs its own --override")
	case len(args) > 2 || strings.Contains(topic, "/"):
		return usagef("expected one topic and one bucket at most")
	}
	return nil
}

// completeTopics offers the topics in the bucket that is named so far, and files until one is.
func (s *bucketSource) completeTopics(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	topic, bucket := topicAndBucket(args)
	switch {
	case bucket == "":
		return anyFile(cmd, args, typed)
	case topic != "":
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	cmd.SetContext(ctx)
	var names []string
	if c, err := s.open(cmd, bucket); err == nil {
		defer c.close()
		names = c.topicNames()
	}
	return slices.DeleteFunc(beginningWith(typed, names), func(name string) bool { return !plainWord.MatchString(name) }),
		cobra.ShellCompDirectiveNoFileComp
}

// topicNames leaves out the internal topics, which never tier.
func (c *storedCluster) topicNames() (names []string) {
	for _, t := range c.Description.Topics {
		if !meta.Internal(t.Name) {
			names = append(names, t.Name)
		}
	}
	slices.Sort(names)
	return names
}

func (c *storedCluster) namedTopic(name string) (backup.Topic, error) {
	t, ok := c.Topic(name)
	switch {
	case ok:
		return t, nil
	case slices.ContainsFunc(c.Description.Tombstones, func(t backup.Tombstone) bool { return t.Name == name }):
		return t, fmt.Errorf("topic %q was deleted", name)
	}
	return t, fmt.Errorf("%s has no topic %q; 'firn tier ls' lists those that it has", c.bucket, name)
}

// surveyLogs warns of the manifests that were passed over. Damage is for the caller to
// return once it has shown what is left.
func (c *storedCluster) surveyLogs(ctx context.Context, log io.Writer, ids []tier.ID) (logs []tier.ArchivedLog, damage []string, err error) {
	if logs, err = c.Reader.Survey(ctx, ids); err != nil {
		return nil, nil, err
	}
	for _, l := range logs {
		for _, skipped := range l.Skipped {
			writeLabelled(log, "WARNING", fmt.Sprintf("%s is read by an earlier manifest than its highest: %v", l.ID, skipped))
		}
		if l.Damage != nil {
			damage = append(damage, fmt.Sprintf("%s may lack records that were uploaded: %s", l.ID, strings.ReplaceAll(l.Damage.Error(), "\n", "; ")))
		}
	}
	return logs, damage, nil
}

// damageError is nil if there is no damage.
func damageError(damage []string) error {
	if len(damage) == 0 {
		return nil
	}
	return errors.New(strings.Join(damage, "\n") + "\n'firn tier verify' checks all of the bucket")
}

// readingBucket makes the RunE of a command that takes TOPIC and BUCKET.
func (s *bucketSource) readingBucket(run func(cmd *cobra.Command, c *storedCluster, topic string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		topic, bucket := topicAndBucket(args)
		c, err := s.open(cmd, bucket)
		if err != nil {
			return err
		}
		defer c.close()
		if err = run(cmd, c, topic); errors.Is(err, context.Canceled) {
			return errInterrupted
		}
		return err
	}
}
