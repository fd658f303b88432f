package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/config/units"
	"github.com/firn/firn/tier/store"
)

// The least is over S3's smallest part, so that there are two.
const leastTrialBytes, usualTrialBytes, mostTrialBytes = 6 << 20, 64 << 20, 16 << 30

// storeVerdict is what 'tier check' prints.
type storeVerdict struct {
	OK          bool        `json:"ok"`
	Bucket      string      `json:"bucket"`
	Credentials string      `json:"credentials_from,omitzero"`
	Steps       []storeStep `json:"steps"`
	Warnings    []string    `json:"warnings"`
	Notes       []string    `json:"notes"`
}

type storeStep struct {
	Name           string  `json:"name"`
	Result         string  `json:"result"` // ok, failed or skipped
	LatencyMS      float64 `json:"latency_ms,omitzero"`
	BytesPerSecond int64   `json:"bytes_per_second,omitzero"`
	Reason         string  `json:"reason,omitzero"`
	Permission     string  `json:"missing_permission,omitzero"`
}

func tierCheckCommand() *cobra.Command {
	var overrides []string
	var asJSON bool
	size := int64(usualTrialBytes)
	cmd := &cobra.Command{
		Use:   "check [server.properties]",
		Short: "Try the object store with a broker's settings",
		Long: `Try each kind of call that a broker makes to its object store, time it, and name
the permission or setting that is wrong. Settings are read as 'firn serve' reads
them, so run it as the broker's user and in its environment. It needs no broker,
and is safe beside running ones.

It writes to a new folder under the prefix and removes that again, also when it is
interrupted. The exit status is 1 unless every step passed; warnings do not count.`,
		Example: `  firn tier check server.properties
  firn tier check --override remote.storage.url=s3://my-bucket/firn --size 1GiB`,
		Args: oneSettingsFile,
		RunE: func(cmd *cobra.Command, args []string) error {
			settings, err := config.Load(settingsFile(args), os.Environ(), overrides)
			if err != nil {
				return err
			}
			// A mistyped key may be why the wrong store is tried.
			writeLabelled(cmd.ErrOrStderr(), "WARNING", settings.Warnings...)
			report, err := store.Try(cmd.Context(), settings.Store, size, func(step string) {
				fmt.Fprintf(cmd.ErrOrStderr(), "Trying %s...\n", step)
			})
			if err != nil {
				return err
			}
			verdict := judgeStore(report)
			if asJSON {
				err = emitJSON(cmd.OutOrStdout(), verdict)
			} else {
				err = verdict.write(cmd.OutOrStdout())
			}
			switch {
			case cmd.Context().Err() != nil: // Even if every step passed, the bucket's rules may be unread.
				return errors.New("the check was interrupted")
			case verdict.OK:
				return err
			}
			return fmt.Errorf("%s did not pass the check", verdict.Bucket)
		},
	}
	offerOverrides(cmd, &overrides)
	offerJSON(cmd, &asJSON)
	cmd.Flags().Func("size", "measure throughput with an object of this `size` (default "+formatSize(size)+")", func(text string) (err error) {
		if size, err = units.Sizes.Parse(text); err == nil && (size < leastTrialBytes || size > mostTrialBytes) {
			return fmt.Errorf("write a size from %s to %s", formatSize(leastTrialBytes), formatSize(mostTrialBytes))
		}
		return err
	})
	return cmd
}

func judgeStore(report store.Report) storeVerdict {
	v := storeVerdict{OK: true, Bucket: report.URL, Credentials: report.Credentials, Warnings: append([]string{}, report.Warnings...), Notes: append([]string{}, report.Notes...)}
	for _, s := range report.Steps {
		step := storeStep{
			Name: s.Name, Result: "ok", Permission: s.Permission,
			LatencyMS: float64(s.Latency.Microseconds()) / 1000, BytesPerSecond: int64(s.BytesPerSecond),
		}
		switch {
		case s.Err != nil:
			step.Result, step.Reason = "failed", s.Err.Error()
		case s.Skipped != "":
			step.Result, step.Reason = "skipped", s.Skipped
		}
		v.OK, v.Steps = v.OK && step.Result == "ok", append(v.Steps, step)
	}
	return v
}

func (v storeVerdict) write(out io.Writer) error {
	head := []string{"Bucket: " + v.Bucket}
	if v.Credentials != "" {
		head = append(head, "Credentials: from "+v.Credentials)
	}
	writeLines(out, append(head, ""))
	rows := table{{"STEP", "LATENCY", "THROUGHPUT", "RESULT"}}
	var problems, lacking []string
	for _, s := range v.Steps {
		latency, rate, result := "-", "-", s.Result
		switch {
		case s.Result == "skipped":
			result += ": " + s.Reason
		case s.Result == "failed":
			if s.Permission == "" || !slices.Contains(lacking, s.Permission) {
				problems, lacking = append(problems, s.Reason), append(lacking, s.Permission)
			}
		case s.BytesPerSecond > 0:
			rate = humanize.IBytes(uint64(s.BytesPerSecond)) + "/s"
		default:
			latency = fmt.Sprintf("%.1f ms", s.LatencyMS)
		}
		rows.add(s.Name, latency, rate, result)
	}
	if err := rows.write(out); err != nil {
		return err
	}
	if len(problems)+len(v.Warnings)+len(v.Notes) > 0 {
		fmt.Fprintln(out)
	}
	writeLabelled(out, "PROBLEM", problems...)
	writeLabelled(out, "WARNING", v.Warnings...)
	writeLabelled(out, "NOTE", v.Notes...)
	return nil
}
