package integration

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

// openScreen returns a terminal, and a function that tells all that it has shown.
func openScreen(t *testing.T) (*os.File, func() string) {
	t.Helper()
	screen, master := harness.OpenTerminal(t)
	var shown atomic.Pointer[string]
	shown.Store(new(""))
	go func() {
		chunk := make([]byte, 4096)
		for n, err := master.Read(chunk); err == nil; n, err = master.Read(chunk) {
			shown.Store(new(*shown.Load() + string(chunk[:n])))
		}
	}()
	return screen, func() string { return *shown.Load() }
}

func TestCLIShowsProgressOnlyOnATerminal(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t)
	b.CreateTopic("orders", 1)
	start := func(line string, stdin io.Reader, stdout, stderr io.Writer) (wait func() error) {
		cmd := harness.Firn(t, strings.Fields(line+" -b "+b.Addr)...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stderr
		harness.Check(t, cmd.Start())
		t.Cleanup(func() { _ = cmd.Process.Kill() })
		return cmd.Wait
	}
	file, err := os.Create(filepath.Join(t.TempDir(), "records"))
	harness.Check(t, err)
	defer file.Close()

	var notes strings.Builder
	input, typing := io.Pipe()
	producerScreen, producerShows := openScreen(t)
	consumerScreen, consumerShows := openScreen(t)
	pipedScreen, pipedShows := openScreen(t)
	waits := []func() error{
		start("consume orders -n 2", nil, nil, &notes),
		start("consume orders -n 2", nil, io.Discard, pipedScreen),
		start("consume orders -n 2", nil, file, consumerScreen),
		start("produce orders", input, nil, producerScreen),
	}
	fmt.Fprintln(typing, "one")
	awaitPrinted(t, producerShows, "\r1 record, 3 B, ")
	awaitPrinted(t, consumerShows, "\r1 record, 3 B, ")
	fmt.Fprintln(typing, "two")
	typing.Close()
	for _, wait := range waits {
		harness.Check(t, wait())
	}
	awaitPrinted(t, producerShows, " \r2 records acknowledged.\r\n")
	if got := string(readFile(t, file.Name())); got != "one\ntwo\n" || strings.Contains(notes.String()+pipedShows(), "1 record") {
		t.Errorf("the file holds %q; a log got %q, and the terminal of a pipeline %q", got, &notes, pipedShows())
	}
}
