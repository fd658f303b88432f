package cli

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/firn/firn/broker/internal/config"
)

// completionTimeout is how long a Tab may hold a shell up.
const completionTimeout = 2 * time.Second

// argumentCompletions complete an argument by its name in a command's Use line.
var argumentCompletions = map[string]cobra.CompletionFunc{
	"TOPIC":             askBroker(topicNames),
	"GROUP":             askBroker(groupNames),
	"USER":              askBroker(userNames),
	"PRINCIPAL":         askBroker(principalNames),
	"ID":                askBroker(brokerIDs),
	"SHELL":             oneOf("bash", "zsh", "fish", "powershell"),
	"ADDRESS":           cobra.NoFileCompletions,
	"BUCKET":            anyFile,
	"FILE":              anyFile,
	"server.properties": anyFile,
}

// flagCompletions complete the value of a flag by its name, in any command.
var flagCompletions = map[string]cobra.CompletionFunc{
	"topic":        withCommas(askBroker(topicNames)),
	"group":        askBroker(groupNames),
	"partition":    withCommas(askBroker(partitionNumbers)),
	"safe-to-stop": askBroker(brokerIDs),
	"keep-disks":   cobra.NoFileCompletions,

	"command-config": anyFile,

	"from":            oneOf("start", "end", "10m", "1h", "1d"),
	"to":              oneOf("start", "end", "10m", "1h", "1d"),
	"until":           oneOf("end", "10m", "1h", "1d"),
	"acks":            oneOf("all", "1", "0"),
	"isolation-level": oneOf("read_committed", "read_uncommitted"),

	"user":          askBroker(userNames),
	"operation":     withCommas(oneOf(operationWords()...)),
	"host":          cobra.NoFileCompletions,
	"mechanism":     withCommas(oneOf(mechanismWords...)),
	"password-file": anyFile,

	"tiering":              oneOf("on", "off", "paused", "default"),
	"cleanup":              oneOf("delete", "compact", "compact,delete", "default"),
	"retention":            oneOf("1d", "7d", "30d", "forever", "default"),
	"retention-size":       oneOf("1GiB", "100GiB", "unlimited", "default"),
	"local-retention":      oneOf("1h", "1d", "forever", "default"),
	"local-retention-size": oneOf("1GiB", "10GiB", "unlimited", "default"),
	"segment-size":         oneOf("16MiB", "128MiB", "1GiB", "default"),
	"segment-age":          oneOf("10m", "1h", "1d", "default"),
	"config":               settingKeys(topicEntries, "="),
	"reset":                settingKeys(topicEntries, ""),
	"override":             settingKeys((*config.Broker).DescribeBroker, "="),
}

// addCompletions gives cmd, and the commands below it, the completions that
// their Use lines and their flags' names call for.
func addCompletions(cmd *cobra.Command) {
	if cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = completeArgument
	}
	for name, complete := range flagCompletions {
		if cmd.Flags().Lookup(name) != nil {
			_ = cmd.RegisterFlagCompletionFunc(name, complete) // one of the command's own stays
		}
	}
	for _, sub := range cmd.Commands() {
		addCompletions(sub)
	}
}

// argumentName returns what a Use line calls the argument at an index, or "" if
// the command takes none there.
func argumentName(cmd *cobra.Command, index int) string {
	names := strings.Fields(cmd.Use)[1:]
	if strings.Contains(cmd.Use, "...") {
		index = min(index, len(names)-1)
	}
	if index >= len(names) {
		return ""
	}
	return strings.Trim(names[index], "[].")
}

func completeArgument(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	complete, ok := argumentCompletions[argumentName(cmd, len(args))]
	if !ok {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	words, directive := complete(cmd, args, typed)
	return slices.DeleteFunc(words, func(word string) bool { return slices.Contains(args, word) }), directive
}

func anyFile(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveDefault
}

func oneOf(words ...string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return beginningWith(typed, words), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
}

func beginningWith(typed string, words []string) []string {
	return slices.DeleteFunc(slices.Clone(words), func(word string) bool { return !strings.HasPrefix(word, typed) })
}

// withCommas completes the last item of a list.
func withCommas(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		last := strings.LastIndex(typed, ",") + 1
		words, directive := complete(cmd, args, typed[last:])
		for i, word := range words {
			words[i] = typed[:last] + word
		}
		return words, directive
	}
}

func topicEntries(b *config.Broker) []config.Entry { return b.DescribeTopic(nil) }

func settingKeys(entries func(*config.Broker) []config.Entry, suffix string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		defaults, err := config.Load("", nil, nil)
		if err != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		var keys []string
		for _, entry := range entries(defaults) {
			keys = append(keys, entry.Name+suffix)
		}
		if suffix != "" {
			return beginningWith(typed, keys), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
		}
		return beginningWith(typed, keys), cobra.ShellCompDirectiveNoFileComp
	}
}

// plainWord matches what means nothing to a shell. Any client can give a group
// any name, and the scripts evaluate the line that they complete.
var plainWord = regexp.MustCompile(`^[\pL\pN._][\pL\pN._@/+-]*$`)

// askBroker offers what the broker on the command line lists, and nothing if it fails.
func askBroker(list func(context.Context, *client, *cobra.Command) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		c := &client{timeout: completionTimeout}
		if c.configure(cmd) != nil || c.connect(ctx) != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		defer c.kafka.Close()
		words, _ := list(ctx, c, cmd) // some brokers may have answered
		return slices.DeleteFunc(beginningWith(typed, words), func(word string) bool { return !plainWord.MatchString(word) }),
			cobra.ShellCompDirectiveNoFileComp
	}
}

func topicNames(ctx context.Context, c *client, _ *cobra.Command) ([]string, error) {
	topics, err := c.topics(ctx)
	return topics.Names(), err
}

func groupNames(ctx context.Context, c *client, _ *cobra.Command) ([]string, error) {
	groups, err := c.admin.ListGroups(ctx)
	return groups.Groups(), err
}

// brokerIDs lists those that are down too.
func brokerIDs(ctx context.Context, c *client, _ *cobra.Command) ([]string, error) {
	return decimals(slices.Sorted(maps.Keys(c.addresses(ctx)))), nil
}

// partitionNumbers lists those of the topic in --topic, or else in the first argument.
func partitionNumbers(ctx context.Context, c *client, cmd *cobra.Command) ([]string, error) {
	names, err := cmd.Flags().GetStringSlice("topic")
	if err != nil {
		names = cmd.Flags().Args()
	}
	if len(names) == 0 {
		return nil, nil
	}
	topic, err := c.topic(ctx, names[0])
	return decimals(slices.Sorted(maps.Keys(topic.Partitions))), err
}

func decimals(numbers []int32) []string {
	words := make([]string, len(numbers))
	for i, n := range numbers {
		words[i] = decimal(n)
	}
	return words
}
