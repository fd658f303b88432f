package cli

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// eachCommand visits every command that does something.
func eachCommand(cmd *cobra.Command, visit func(*cobra.Command)) {
	if !cmd.HasSubCommands() {
		visit(cmd)
	}
	for _, sub := range cmd.Commands() {
		eachCommand(sub, visit)
	}
}

var (
	invocation = regexp.MustCompile(`\bfirn ((?:'[^']*'|[^'|<>;&)#\n])+)`)
	shellWord  = regexp.MustCompile(`'[^']*'|\S+`)
)

func TestEveryCommandHasHelpAndExamplesThatParse(t *testing.T) {
	eachCommand(rootCommand(), func(cmd *cobra.Command) {
		if cmd.Short == "" || cmd.Parent().Short == "" || !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s needs a Short, and an Example that shows it", cmd.CommandPath())
		}
		for _, example := range invocation.FindAllStringSubmatch(cmd.Example, -1) {
			words := shellWord.FindAllString(example[1], -1)
			for i, word := range words {
				words[i] = strings.Trim(word, "'")
			}
			named, rest, err := rootCommand().Find(words)
			if err == nil {
				err = named.ParseFlags(rest)
			}
			if err == nil {
				err = named.ValidateArgs(named.Flags().Args())
			}
			if err != nil || named.HasSubCommands() {
				t.Errorf("the example %q names no command, or is refused: %v", example[0], err)
			}
		}
	})
}

func TestEveryArgumentAndFlagIsCompletedOrFreeToChoose(t *testing.T) {
	free := []string{"number", "duration", "size", "text", "host:port"}
	valued := regexp.MustCompile(`(?m)^ +(?:-\w, )?--([a-z-]+) (\S+) `)
	eachCommand(rootCommand(), func(cmd *cobra.Command) {
		for i := range len(strings.Fields(cmd.Use)) - 1 {
			if name := argumentName(cmd, i); argumentCompletions[name] == nil {
				t.Errorf("argumentCompletions lacks %s, of %s", name, cmd.CommandPath())
			}
		}
		for _, flag := range valued.FindAllStringSubmatch(cmd.Flags().FlagUsages(), -1) {
			_, completed := cmd.GetFlagCompletionFunc(flag[1])
			if !completed && !slices.Contains(free, flag[2]) && flag[1] != "key" && flag[1] != "header" {
				t.Errorf("flagCompletions lacks --%s, of %s", flag[1], cmd.CommandPath())
			}
		}
	})
}

func TestEveryCommandThatReportsTakesJSON(t *testing.T) {
	// Their exit status is all that a script needs.
	acts := []string{"serve", "health", "completion", "alter", "delete", "remove", "move-metadata"}
	eachCommand(rootCommand(), func(cmd *cobra.Command) {
		if cmd.Flags().Lookup("json") == nil && !slices.Contains(acts, cmd.Name()) {
			t.Errorf("%s lacks --json", cmd.CommandPath())
		}
	})
}

func TestWhatIsCompletedWithoutABroker(t *testing.T) {
	for line, want := range map[string]string{
		"top":                                "topic :4",
		"completion z":                       "zsh :36",
		"serve ":                             ":0",
		"serve a.properties ":                ":4",
		"serve --override node.i":            "node.id= :6",
		"topic create ":                      ":4",
		"topic create o --tiering o":         "on off :36",
		"topic create o --partitions ":       ":4",
		"topic create o -c local.ret":        "local.retention.bytes= local.retention.ms= :6",
		"topic alter o --reset cleanup":      "cleanup.policy :4",
		"consume o --isolation-level=read_c": "read_committed :36",
	} {
		var stdout, stderr strings.Builder
		run(t.Context(), strings.Split(cobra.ShellCompNoDescRequestCmd+" "+line, " "), nil, &stdout, &stderr)
		if got := strings.Join(strings.Fields(stdout.String()), " "); got != want {
			t.Errorf("%q completes to %q, want %q", line, got, want)
		}
	}
}

func TestEveryCommandThatAsksABrokerTakesALoginAndKnowsItsACLs(t *testing.T) {
	var asking int
	eachCommand(rootCommand(), func(cmd *cobra.Command) {
		if cmd.Flags().Lookup("bootstrap-server") == nil {
			return
		}
		asking++
		if cmd.Flags().Lookup("command-config") == nil || permissions[strings.TrimPrefix(cmd.CommandPath(), "firn ")] == "" {
			t.Errorf("%s lacks --command-config, or an entry in permissions", cmd.CommandPath())
		}
	})
	if asking != len(permissions) {
		t.Errorf("%d commands ask a broker, and permissions has %d", asking, len(permissions))
	}
}
