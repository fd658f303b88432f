package cli

import (
	"strings"

	"github.com/spf13/cobra"
)

const (
	insteadOfDaemon = "Firn stays in the foreground: run it under systemd or in a container, or as 'nohup firn serve >firn.log 2>&1 &'"
	insteadOfLogin  = "the flag is --command-config"
)

// kafkaHabits says what to write for the flags and commands of Kafka's tools,
// and of rpk, that Firn lacks.
var kafkaHabits = map[string]string{
	"--zookeeper": "Firn has no ZooKeeper: commands ask a broker, as in --bootstrap-server 127.0.0.1:9092, " +
		"and a broker keeps its metadata in etcd (etcd.endpoints)",
	"--broker-list":     "the flag is --bootstrap-server",
	"--brokers":         "the flag is --bootstrap-server",
	"--producer.config": insteadOfLogin,
	"--consumer.config": insteadOfLogin,

	"-daemon":  insteadOfDaemon,
	"--daemon": insteadOfDaemon,
	"start":    "'firn serve' runs a broker",
	"stop":     "a broker stops cleanly on SIGTERM or Ctrl-C",

	"--list":          "list is a command, as in 'firn topic list'",
	"--create":        "create is a command, as in 'firn topic create orders'",
	"--describe":      "describe is a command, as in 'firn topic describe orders'",
	"--alter":         "alter is a command, as in 'firn topic alter orders --retention 30d'",
	"--delete":        "delete is a command, as in 'firn topic delete orders'",
	"--add-config":    "'firn topic alter' takes --config key=value",
	"--delete-config": "'firn topic alter' takes --reset key",
	"--topic":         "the topic is an argument, as in 'firn consume orders'",
	"--group":         "the group is an argument, as in 'firn group describe billing'",

	"produce":          "write 'firn produce'",
	"consume":          "write 'firn consume'",
	"--from-beginning": "'firn consume' begins at the start unless --from says otherwise",
	"--offset":         "'firn consume' takes the offset in --from",
	"--max-messages":   "'firn consume' takes --count",
	"--property":       "see --key-separator and --json",

	"seek":            "'firn group reset' moves a group's offsets",
	"--reset-offsets": "'firn group reset' moves a group's offsets",
	"--to-earliest":   "'firn group reset' takes --to start",
	"--to-latest":     "'firn group reset' takes --to end",
	"--to-offset":     "'firn group reset' takes the offset in --to",
	"--to-datetime":   "'firn group reset' takes the time in --to",
	"--by-duration":   "'firn group reset' takes the duration in --to, as in '2h ago'",
	"--shift-by":      "'firn group reset' takes --shift",
	"--execute":       "'firn group reset' acts unless --dry-run is given",

	"--password":              insteadOfPassword,
	"--allow-principal":       "the principal is an argument, as in 'firn acl add billing --producer --topic orders'",
	"--deny-principal":        "'firn acl add' takes the principal as an argument, and --deny",
	"--principal":             "the principal is an argument, as in 'firn acl list billing'",
	"--allow-host":            "'firn acl add' takes --host",
	"--deny-host":             "'firn acl add' takes --host, and --deny",
	"--resource-pattern-type": "'firn acl add' takes --prefixed",
	"--entity-type":           "see 'firn user' for passwords, and 'firn quota set' with --user or --client-id",

	"--replication-factor": "'firn cluster rebalance --replication-factor' changes that of a topic that exists",
}

func flagError(cmd *cobra.Command, err error) error {
	// The flags after a mistyped command are not what is wrong.
	if before := cmd.Flags().Args(); cmd.HasSubCommands() && len(before) > 0 {
		return unknownCommand(cmd, before[0])
	}
	// Both "unknown flag: --topic" and "unknown shorthand flag: 'd' in -daemon" end in the flag.
	message := err.Error()
	flag := message[strings.LastIndex(message, " ")+1:]
	advice, known := kafkaHabits[flag]
	switch {
	case !strings.HasPrefix(message, "unknown "):
	case known:
		return usagef("unknown flag: %s; %s", flag, advice)
	case cmd.HasSubCommands():
		return usagef("%w; name a command first", err)
	}
	return usageError{err}
}

func unknownCommand(parent *cobra.Command, name string) error {
	if advice, ok := kafkaHabits[name]; ok {
		return usagef("unknown command %q; %s", name, advice)
	}
	if near := parent.SuggestionsFor(name); len(near) > 0 {
		return usagef("unknown command %q; did you mean '%s %s'?", name, parent.CommandPath(), near[0])
	}
	return usagef("unknown command %q", name)
}
