package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/firn/firn/broker/internal/auth/certs"
	"github.com/firn/firn/broker/internal/auth/sasl"
	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/forecast"
	"github.com/firn/firn/broker/internal/status"
)

// contactTimeout bounds the first exchange with a broker. An address that is
// silent for this long is far more likely wrong than busy.
const contactTimeout = 5 * time.Second

// access is how a command gets into a cluster. The zero value is in plain text,
// with no login.
type access struct {
	file string // --command-config
	config.Client

	certs *certs.Source // nil without TLS
	login *sasl.Client  // nil without SASL
}

func readAccess(file string) (a access, err error) {
	a.file = file
	if a.Client, err = config.LoadClient(file, os.Environ()); err != nil {
		return a, err
	}
	if a.TLS != nil {
		a.certs, err = certs.OpenClient(*a.TLS, nil)
	}
	if a.SASL != nil && err == nil {
		a.login, err = sasl.NewClient(*a.SASL)
	}
	if err != nil {
		return a, fmt.Errorf("%s: %w", file, err)
	}
	return a, nil
}

func (a *access) options() []kgo.Opt {
	opts := []kgo.Opt{kgo.ClientID(cmp.Or(a.ID, "firn"))}
	if a.certs != nil {
		opts = append(opts, kgo.DialTLSConfig(a.certs.Client()))
	}
	if a.login != nil {
		opts = append(opts, kgo.SASL(a.login))
	}
	return opts
}

// listenerPrefix begins an address as the listeners setting has it. Kafka's tools
// take one so, and give the prefix no meaning.
var listenerPrefix = regexp.MustCompile(`^(PLAINTEXT|SSL|SASL_PLAINTEXT|SASL_SSL)://`)

// configure reads the flags that find a broker, and the file that one names.
func (c *client) configure(cmd *cobra.Command) (err error) {
	flags := cmd.Flags()
	c.servers, _ = flags.GetStringSlice("bootstrap-server")
	if file, _ := flags.GetString("command-config"); file != "" {
		if c.access, err = readAccess(file); err != nil {
			return err
		}
		if len(c.access.Servers) > 0 && !flags.Changed("bootstrap-server") {
			c.servers = c.access.Servers
		}
	} else if flags.Changed("command-config") {
		return usagef("--command-config takes a file, and is empty")
	}
	for i, server := range c.servers {
		c.servers[i] = listenerPrefix.ReplaceAllString(strings.TrimSpace(server), "")
	}
	if len(c.servers) == 0 {
		return usagef("--bootstrap-server takes host:port, and is empty")
	}
	return nil
}

// open returns a new Kafka client, which has not yet connected.
func (c *client) open(opts ...kgo.Opt) (*kgo.Client, error) {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(status.Key, status.MaxVersion)
	versions.SetMaxKeyVersion(forecast.Key, forecast.MaxVersion)
	return kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(c.servers...),
		kgo.MaxVersions(versions),
		kgo.DialTimeout(contactTimeout),
		kgo.RequestRetries(3),
		// This is also how long kadm answers from metadata that it has cached.
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.DisableClientMetrics(),
	}, c.access.options(), opts)...)
}

func (c *client) connect(ctx context.Context) (err error) {
	// This gets any token, so that a slow provider is not taken for a silent broker.
	if login := c.access.login; login != nil {
		if _, _, err := login.Authenticate(ctx, ""); err != nil {
			return c.explain(err)
		}
	}

	// A ping goes past a server that refuses it, but not past a silent one. Those
	// are dropped, or later requests would wait for them too.
	given := c.servers
	for ; len(c.servers) > 0; c.servers = c.servers[1:] {
		door := watchDoor()
		if c.kafka, err = c.open(kgo.WithHooks(door)); err != nil {
			return usagef("--bootstrap-server takes host:port: %v", err)
		}
		if err = c.promptly(ctx, c.kafka.Ping); err == nil {
			c.admin = kadm.NewClient(c.kafka)
			c.admin.SetTimeoutMillis(int32(c.timeout.Milliseconds()))
			return nil
		}
		c.kafka.Close()
		if why := c.whyShutOut(ctx, door, err); why != nil {
			return why
		}
	}

	reason := err.Error()
	switch {
	case ctx.Err() != nil:
		return errInterrupted
	case errors.Is(err, syscall.ECONNREFUSED):
		reason = "connection refused"
	}
	return fmt.Errorf("cannot reach a broker at %s: %s\nStart one with 'firn serve', or give its Kafka listener with --bootstrap-server",
		strings.Join(given, ", "), reason)
}
