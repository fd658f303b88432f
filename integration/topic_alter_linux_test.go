package integration

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/firn/firn/integration/internal/harness"
)

func TestTopicAlterAsksOnlyATerminalAndOnlyBeforeItDeletes(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t)
	producer := b.Client()
	const interrupt, endOfInput = "\x03", "\x04"
	for i, c := range []struct {
		flags, typed      string // nothing is typed unless it must ask
		noInput, captured bool   // whether standard input is /dev/null, and standard error a pipe
		warns, unchanged  bool
	}{
		{flags: "--retention 1h", typed: " Yes \n", warns: true},
		{flags: "--retention 1h -p 2", typed: "\n", warns: true, unchanged: true},
		{flags: "--retention 1h", typed: endOfInput, warns: true, unchanged: true},
		{flags: "--retention 1h", typed: interrupt, warns: true, unchanged: true},
		{flags: "--retention 1h --yes", warns: true},
		{flags: "--retention 1h", noInput: true, warns: true},
		{flags: "--retention 1h", captured: true, warns: true},
		{flags: "--retention 3h"},
	} {
		ledger := b.NewTopic(fmt.Sprint("orders", i), 1)
		harness.Check(t, ledger.Send(harness.Context(t), producer, ledger.NextAt(0, 10, time.Now().Add(-2*time.Hour))))
		tty, keys := harness.OpenTerminal(t)
		screen, shown := openScreen(t)
		cmd := harness.Firn(t, strings.Fields(fmt.Sprintf("topic alter %s %s -b %s", ledger.Topic, c.flags, b.Addr))...)
		if !c.noInput {
			cmd.Stdin = tty
		}
		if !c.captured { // Spawn takes standard error for itself.
			cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `exec "$@" 2>` + screen.Name(), "sh"}, cmd.Args...)
		}
		alter := harness.Spawn(t, cmd)
		if c.typed != "" {
			awaitPrinted(t, shown, "[y/N]")
		}
		if c.typed == interrupt {
			alter.Signal(syscall.SIGINT)
		} else {
			_, err := keys.WriteString(c.typed)
			harness.Check(t, err)
		}
		result, settings := alter.Wait(t), b.TopicSettings(ledger.Topic)
		fmt.Fprint(screen, "$ ")
		awaitPrinted(t, shown, "$ ")
		said := result.Stderr + shown()
		if strings.Contains(said, "deletes 1 record ") != c.warns || strings.Contains(said, "[y/N]") != (c.typed != "") ||
			(result.Code == 1) != c.unchanged || (len(settings) == 0) != c.unchanged || len(b.Offsets(ledger.Topic, harness.Latest)) != 1 {
			t.Errorf("%+v: it says %q, exits with %d, and leaves the settings %v", c, said, result.Code, settings)
		}
	}
}
