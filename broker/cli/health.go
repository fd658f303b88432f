package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// healthAnswerBytes is as much of an answer as is shown. A wrong port may give
// a whole web page.
const healthAnswerBytes = 200

func healthCommand() *cobra.Command {
	timeout := 3 * time.Second
	cmd := &cobra.Command{
		Use:   "health [ADDRESS]",
		Short: "Ask whether a broker is ready, for a container's health check",
		Long: `Ask a broker's HTTP listener whether it is ready, and exit with 0 if it is.

ADDRESS is the broker's http.listener, 127.0.0.1:9680 by default, or the whole
URL of any probe that answers 200 when all is well.`,
		Example: `  firn health
  firn health 127.0.0.1:9681
  firn health http://127.0.0.1:9680/healthz`,
		Args: func(cmd *cobra.Command, args []string) error { return noArgs(cmd, args[min(1, len(args)):]) },
		RunE: func(cmd *cobra.Command, args []string) error {
			probe, err := probeURL(append(args, "127.0.0.1:9680")[0])
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			switch err := askProbe(ctx, probe); {
			case errors.Is(err, context.Canceled):
				return errInterrupted
			case errors.Is(err, context.DeadlineExceeded):
				return fmt.Errorf("%s: no answer in %s", probe, formatDuration(timeout.Milliseconds()))
			case err != nil:
				return fmt.Errorf("%s: %w", probe, err)
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), "ok")
			return err
		},
	}
	cmd.Flags().Var((*timeoutFlag)(&timeout), "timeout", "how long to wait for an answer")
	return cmd
}

func probeURL(address string) (*url.URL, error) {
	text := strings.TrimSpace(address)
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	probe, err := url.Parse(text)
	if err != nil || probe.Host == "" || probe.Scheme != "http" && probe.Scheme != "https" {
		return nil, usagef("%q is neither the host:port of http.listener nor an HTTP URL", address)
	}
	if probe.User != nil {
		return nil, usagef("a probe takes no login; remove what precedes the @")
	}
	if probe.Path == "" || probe.Path == "/" {
		probe.Path = "/readyz"
	}
	return probe, nil
}

// askProbe uses no proxy and follows no redirect: either would let another
// server answer for this one.
func askProbe(ctx context.Context, probe *url.URL) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, probe.String(), nil)
	if err != nil {
		return err
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return fmt.Errorf("%w\nThe server is down, or this is not its HTTP address: a broker's is in http.listener", err)
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusOK {
		return nil
	}
	answer, _ := io.ReadAll(io.LimitReader(resp.Body, healthAnswerBytes)) // the status is the verdict
	return errors.New(strings.TrimSpace(resp.Status + "\n" + string(answer)))
}
