package cli

import (
	"net"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestMistakesAreNamedBeforeAnyBrokerIsAsked(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()

	for line, advice := range map[string]string{
		"topics":                                 "did you mean 'firn topic'?",
		"topic craete orders --retention 1d":     "did you mean 'firn topic create'?",
		"topic create":                           "name a topic",
		"topic create orders --retention 30":     "30 needs a unit",
		"topic create orders --retention 3 days": "needs a unit",
		"topic create orders extra":              "needs quotes",
		"topic create orders -p 0":               "--partitions must be at least 1",
		"topic create orders -r -1":              "--replication-factor must be at least 1",
		"topic create orders --tiering maybe":    "write on, off, paused or default",
		"topic create orders -c retention.ms":    "write key=value",
		"topic create o --segment-size forever":  "a segment needs a limit",
		"topic alter orders":                     "nothing to change",
		"topic alter orders --delete-remote":     "goes with --tiering off",
		"topic list orders":                      "unexpected argument",
		"topic list --timeout 10ms":              "between 1s and",
		"topic list -b 127.0.0.1:port":           "takes host:port",
		"produce orders --acks 2":                "write 0, 1 or all",
		"produce orders -p -1":                   "numbered from 0",
		"produce orders -k a --key-separator :":  "either --key or --key-separator",
		"consume orders --from -5":               "write start, end or an offset",
		"consume --topic orders":                 "the topic is an argument",
		"consume orders --from-beginning":        "begins at the start",
		"consume orders --isolation-level all":   "write read_committed or read_uncommitted",
		"consume orders -n 0":                    "--count must be at least 1",
		"consume orders -g a --from end":         "firn group reset",
		"consume orders -g a -p 1":               "assigns the partitions",
		"consume orders --group=":                "an empty name",
		"consume orders --json --show-keys":      "prints all of a record",
		"produce orders --json -k a":             "each line holds its key",
		"produce orders -H source":               "write key=value",
		"topic list --zookeeper zk:2181":         "no ZooKeeper",
		"--zookeeper zk:2181 topic list":         "no ZooKeeper",
		"topic --zookeeper=zk:2181 --list":       "no ZooKeeper",
		"topic --create --topic orders":          "create is a command",
		"topic consume orders":                   "write 'firn consume'",
		"topic --json":                           "name a command first",
		"serve -daemon server.properties":        "-daemon; Firn stays in the foreground",
		"group describe":                         "name a group",
		"group describe a b":                     "expected one group",
		"group reset a":                          "either --to or --shift",
		"group reset a --to end --shift 1":       "either --to or --shift",
		"group reset a --to -5":                  "use --shift",
		"group reset a --to yesterday":           "a duration such as",
		"group reset a --to-earliest":            "takes --to start",
		"group reset a --to end --topic=":        "an empty name",
		"group reset a --to end -p 1":            "goes with one --topic",
		"serve a.properties node.id=2":           "its own --override",
		"cluster drain":                          "name a broker by its id",
		"cluster drain one":                      "its node.id",
		"cluster drain 1 --throttle 50":          "50 needs a unit",
		"cluster drain 1 --throttle 50B/s":       "at least 1KiB",
		"cluster drain 1 --throttle forever":     "at least 1KiB",
		"cluster remove 1,2":                     "one broker at a time",
		"cluster rebalance orders":               "unexpected argument",
		"cluster rebalance -r 0":                 "must be at least 1",
		"cluster rebalance --topic=":             "an empty name",
		"cluster status --safe-to-stop -1":       "its node.id",
		"topic alter o --replication-factor 3":   "firn cluster rebalance",
		"topic alter o --min-insync-replicas 0":  "at least 1, or default",

		"topic alter o --retention 1d -c retention.ms=5":    "retention.ms is given twice",
		"topic alter o --retention 1d --reset retention.ms": "retention.ms is given twice",
	} {
		args := strings.Fields(line)
		if args[0] != "serve" {
			args = append(args, "-b", silent.Addr().String())
		}
		var stdout, stderr strings.Builder
		code := run(t.Context(), args, nil, &stdout, &stderr)
		if code != exitUsage || stdout.Len() > 0 || !strings.Contains(stderr.String(), advice) {
			t.Errorf("firn %s: exit %d, output %q, errors %q; want advice with %q", line, code, &stdout, &stderr, advice)
		}
	}
}

func TestACommandThatOnlyHoldsOthersPrintsItsHelp(t *testing.T) {
	for _, line := range []string{"", "topic", "-b host:1 topic", "group --bootstrap-server host:1 --help", "completion"} {
		var stdout, stderr strings.Builder
		if code := run(t.Context(), strings.Fields(line), nil, &stdout, &stderr); code != 0 || !strings.Contains(stdout.String(), "Usage:") {
			t.Errorf("firn %s: exit %d, output %q, errors %q", line, code, &stdout, &stderr)
		}
	}
}

func TestEveryCommandAndFlagIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	flagName := regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[a-z-]+)`)
	var check func(*cobra.Command)
	check = func(cmd *cobra.Command) {
		names := []string{cmd.CommandPath()}
		for _, match := range flagName.FindAllStringSubmatch(cmd.Flags().FlagUsages(), -1) {
			names = append(names, match[1])
		}
		for _, name := range names {
			if !regexp.MustCompile("`" + name + "[` ]").Match(page) {
				t.Errorf("docs/cli.md lacks %s, of %s", name, cmd.CommandPath())
			}
		}
		for _, sub := range cmd.Commands() {
			check(sub)
		}
	}
	check(rootCommand())
}
