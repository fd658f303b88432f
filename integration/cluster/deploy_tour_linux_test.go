package cluster

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

// repositoryRoot is where a user types the commands of docs/deploy.md.
const repositoryRoot = "../.."

// A tour is what docs/deploy.md has a user do with three brokers, through the
// firn command alone.
type tour struct {
	t    *testing.T
	firn func(args ...string) *exec.Cmd
	sent []string
}

// produce adds lines to the topic orders, starting from the given broker.
func (u *tour) produce(server string) {
	u.t.Helper()
	var input strings.Builder
	for range 30 {
		u.sent = append(u.sent, fmt.Sprintf("line %04d", len(u.sent)))
		fmt.Fprintln(&input, u.sent[len(u.sent)-1])
	}
	cmd := u.firn("produce", "orders", "-b", server, "--timeout", "1m")
	cmd.Stdin = strings.NewReader(input.String())
	harness.Output(u.t, cmd)
}

// expectAll checks that a run of `firn consume` prints each line once.
func (u *tour) expectAll(firn func(args ...string) *exec.Cmd) {
	u.t.Helper()
	got := strings.Split(strings.TrimSpace(harness.Output(u.t, firn("consume", "orders", "--until-end"))), "\n")
	if slices.Sort(got); !slices.Equal(got, u.sent) {
		u.t.Errorf("after %d lines were sent, the topic holds %q", len(u.sent), got)
	}
}

// awaitRows waits until a command prints a row like this for each of the three partitions.
func (u *tour) awaitRows(what, row string, args ...string) {
	u.t.Helper()
	rows := regexp.MustCompile(`(?m)` + row)
	harness.Eventually(u.t, what, func() error {
		if said := harness.Run(u.t, u.firn(args...)); len(rows.FindAllString(said.Stdout, -1)) != 3 {
			return fmt.Errorf("firn %s says:\n%s%s", strings.Join(args, " "), said.Stdout, said.Stderr)
		}
		return nil
	})
}

func (u *tour) awaitInSync() {
	u.t.Helper()
	u.awaitRows("all three replicas are in sync", `^\d +\d +\d,\d,\d +\d,\d,\d `, "topic", "describe", "orders")
}

func (u *tour) awaitOffloaded() {
	u.t.Helper()
	u.awaitRows("the records are in the bucket alone", `^orders +\d +- .* 0-\d+ `, "tier", "status", "orders")
}
