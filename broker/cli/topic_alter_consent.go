package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// destructiveKeys are the settings of which a change can delete records.
var destructiveKeys = []string{keyCleanup, keyRetentionAge, keyRetentionSize, keyTiering, keyDeleteRemote, keyDirtyRatio, keyMinLag, keyMaxLag}

// obtainConsent says what the changes delete at once, or that this is not known, and then
// asks whoever is at the terminal. Without one, it goes on.
func (t *topicAlterer) obtainConsent(ctx context.Context, c *client, topic kadm.TopicDetail) error {
	if !slices.ContainsFunc(destructiveKeys, func(key string) bool { _, named := t.changes[key]; return named }) {
		return nil
	}
	var warnings []string
	switch f, err := c.forecast(ctx, topic, t.changes); {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, kerr.InvalidConfig):
		return refusal("alter", topic.Topic, err, err.Error())
	case err != nil:
		warnings = []string{fmt.Sprintf("Cannot tell whether this change deletes records: %v.", err)}
	default:
		warnings = lossWarnings(f, "This change")
	}
	writeLines(c.log, warnings)
	if len(warnings) == 0 || t.yes || !c.attended() {
		return nil
	}
	agreed, err := c.confirm(ctx, fmt.Sprintf("Change topic %s?", printable(topic.Topic)))
	if err == nil && !agreed {
		err = errors.New("nothing was changed")
	}
	return err
}

// attended reports whether a question would be both seen and answered. A script that is
// started from a terminal keeps it as its input, even where it captures the output.
func (c *client) attended() bool {
	in, _ := c.in.(*os.File)
	log, _ := c.log.(*os.File)
	return isTerminal(in) && isTerminal(log)
}

// confirm takes anything but a yes, the end of the input included, for a no.
func (c *client) confirm(ctx context.Context, question string) (bool, error) {
	fmt.Fprintf(c.log, "%s [y/N] ", question)
	typed := make(chan string, 1)
	go func() { // A read cannot be cancelled, and ends with the process.
		line, _ := bufio.NewReader(c.in).ReadString('\n')
		typed <- line
	}()
	var line string
	select {
	case line = <-typed:
	case <-ctx.Done():
	}
	if !strings.HasSuffix(line, "\n") {
		fmt.Fprintln(c.log)
	}
	answer := strings.ToLower(strings.TrimSpace(line))
	return answer == "y" || answer == "yes", ctx.Err()
}
