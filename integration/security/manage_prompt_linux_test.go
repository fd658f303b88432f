package security

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/firn/firn/integration/internal/harness"
)

func TestFirnUserAsksTwiceAtATerminalWithTheEchoOff(t *testing.T) {
	t.Parallel()
	d := startDesk(t)
	for _, c := range []struct {
		typed []string // without any, it is interrupted
		said  string
	}{
		{nil, "interrupted"},
		{[]string{"secret", "secrte"}, "passwords differ"},
		{[]string{"secret", "secret"}, "Created user billing"},
	} {
		tty, keys := harness.OpenTerminal(t)
		echoes := func() bool {
			state, err := unix.IoctlGetTermios(int(tty.Fd()), unix.TCGETS)
			harness.Check(t, err)
			return state.Lflag&unix.ECHO != 0
		}
		cmd := harness.Firn(t, "user", "create", "billing", "-b", d.Addr)
		cmd.Stdin = tty
		create := harness.Spawn(t, cmd)
		for i, prompt := range []string{"New password for billing: ", "The same again: "} {
			harness.Eventually(t, "it asks, with the echo off", func() error {
				if !strings.HasSuffix(create.Stderr(), prompt) || echoes() {
					return errors.New(create.Stderr())
				}
				return nil
			})
			if c.typed == nil {
				create.Signal(syscall.SIGINT)
				break
			}
			_, err := keys.WriteString(c.typed[i] + "\n")
			harness.Check(t, err)
		}
		if result := create.Wait(t); !strings.Contains(result.Stdout+result.Stderr, c.said) || !echoes() {
			t.Errorf("after %q: %+v; the terminal echoes: %t", c.typed, result, echoes())
		}
	}
	d.takes("billing", "secret", "256 512")
}
