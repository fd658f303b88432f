package cli

import (
	"context"
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A sounding is what a listener tells anyone of itself. To a client with the wrong
// security.protocol it only hangs up.
type sounding struct {
	tls         bool
	certificate bool // it asked for a client's
	answered    bool // a Kafka request; or else nothing is known of SASL
	sasl        bool
	mechanisms  []string
}

// sound tries an address with TLS and without, and sends no credential but a
// certificate. What it learns only goes into advice: the command never falls back.
func (c *client) sound(ctx context.Context, addr string) (s sounding, ok bool) {
	cfg := new(tls.Config)
	if c.access.certs != nil {
		cfg = c.access.certs.Client()
	}
	var shook, asked atomic.Bool
	cfg.InsecureSkipVerify = true
	cfg.VerifyConnection = func(tls.ConnectionState) error {
		shook.Store(true)
		return nil
	}
	cfg.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		asked.Store(true)
		return &append(slices.Clip(cfg.Certificates), tls.Certificate{})[0], nil
	}
	err := c.askMechanisms(ctx, &s, kgo.SeedBrokers(addr), kgo.DialTLSConfig(cfg))
	if s.tls, s.certificate = shook.Load() || tlsAlert(err) != nil, asked.Load(); s.tls {
		return s, true
	}
	return s, c.askMechanisms(ctx, &s, kgo.SeedBrokers(addr)) == nil
}

// askMechanisms asks for one that has no name, and is told which there are.
func (c *client) askMechanisms(ctx context.Context, s *sounding, opts ...kgo.Opt) error {
	kafka, err := kgo.NewClient(append(opts, kgo.ClientID("firn"), kgo.DisableClientMetrics())...)
	if err != nil {
		return err
	}
	defer kafka.Close()
	return c.promptly(ctx, func(ctx context.Context) error {
		ask := kmsg.NewPtrSASLHandshakeRequest()
		answer, err := ask.RequestWith(ctx, kafka.SeedBrokers()[0])
		if err == nil {
			s.answered, s.sasl = true, answer.ErrorCode == kerr.UnsupportedSaslMechanism.Code
			s.mechanisms = answer.SupportedMechanisms
		}
		return err
	})
}

func securityProtocol(tls, sasl bool) string {
	name := "PLAINTEXT"
	if tls {
		name = "SSL"
	}
	if sasl {
		return "SASL_" + name
	}
	return name
}

// advise completes "the listener ...", unless the command has done as it asks.
func (s sounding) advise(a *access) string {
	const example = "give --command-config a file of Kafka's client properties with "
	has, wants := securityProtocol(a.TLS != nil, a.SASL != nil), securityProtocol(s.tls, s.sasl)
	if !s.answered {
		wants = securityProtocol(s.tls, a.SASL != nil)
	}
	mechanisms := printable(fmt.Sprintf("%.200s", strings.Join(s.mechanisms, " or ")))

	lines := []string{"security.protocol=" + wants}
	if s.tls && a.TLS == nil {
		lines = append(lines, "ssl.truststore.location (unless a public authority signed the broker's certificate)")
	}
	if s.certificate && !s.answered {
		lines = append(lines, "ssl.keystore.location")
	}
	if s.sasl && a.SASL == nil {
		lines = append(lines, "sasl.mechanism="+mechanisms, "sasl.jaas.config")
	}
	settings := strings.Join(lines, ", ")

	switch {
	case has != wants && a.file == "":
		return fmt.Sprintf("%s\nTo connect, %s%s", s.mismatch(a), example, settings)
	case has != wants:
		return fmt.Sprintf("%s\nIn %s, set %s", s.mismatch(a), a.file, settings)
	case s.sasl && !slices.Contains(s.mechanisms, a.SASL.Mechanism):
		return fmt.Sprintf("does not offer %s\nIn %s, set sasl.mechanism=%s", a.SASL.Mechanism, a.file, mechanisms)
	case s.certificate && !s.answered:
		return "hung up after the TLS handshake\n" + a.certificateRemedy()
	case s.tls && !s.answered:
		return "speaks TLS, but answers no Kafka request\nIt may be another service, or share none of ssl.enabled.protocols and ssl.cipher.suites in " + a.file
	}
	return ""
}

func (s sounding) mismatch(a *access) string {
	var faults []string
	differ := func(wanted, given bool, missing, needless string) {
		if wanted && !given {
			faults = append(faults, missing)
		} else if given && !wanted {
			faults = append(faults, needless)
		}
	}
	differ(s.tls, a.TLS != nil, "needs TLS", "has no TLS")
	if s.answered {
		differ(s.sasl, a.SASL != nil, "needs a SASL login", "takes no SASL login")
	}
	return strings.Replace(strings.Join(faults, " and "), "TLS and needs", "TLS and", 1)
}
