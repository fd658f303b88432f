package compat

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	saslplain "github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/firn/firn/integration/internal/harness"
)

func (g *guarded) probers(t *testing.T) []prober {
	inGo := buildGoClients(t)
	harness.Tool(t, "kcat")
	return []prober{
		{"java", func(a attempt) bool { return !a.OldHandshake }, g.tryJava(harness.KafkaVersion)},
		{"java-" + oldKafka, func(a attempt) bool { return !a.OldHandshake }, g.tryJava(oldKafka)},
		// Debian's librdkafka has no OIDC, so the only token that kcat can send is an unsigned one of its own.
		{"kcat", func(a attempt) bool { return !a.OldHandshake && (a.Token == "" || strings.HasSuffix(a.Token, ".")) }, severalAtOnce(tryKcat)},
		{"franz-go", func(a attempt) bool { return !a.PKCS12 }, severalAtOnce(tryFranz)},
		{"sarama", func(a attempt) bool { return !a.PKCS12 && (a.Token == "" || !a.OldHandshake) }, func(t *testing.T, attempts []attempt) []string {
			input, err := json.Marshal(attempts)
			harness.Check(t, err)
			cmd := inGo("sarama")(t, "log-in", guardedTopic)
			cmd.Stdin = bytes.NewReader(input)
			return linesOf(t, cmd)
		}},
	}
}

func linesOf(t *testing.T, cmd *exec.Cmd) []string {
	return strings.Split(strings.TrimSuffix(harness.Output(t, cmd), "\n"), "\n")
}

// tryJava makes all the attempts in one JVM.
func (g *guarded) tryJava(version string) func(*testing.T, []attempt) []string {
	return func(t *testing.T, attempts []attempt) []string {
		args := []string{guardedTopic}
		for _, a := range attempts {
			// Where a broker only hangs up, this client keeps trying until its time is over.
			patience := "60000"
			if a.want == dropped {
				patience = "2000"
			}
			args = append(args, g.properties(a, version).With(harness.Settings{"bootstrap.servers": a.Addr, "max.block.ms": patience}).File(t))
		}
		cmd := harness.CompileJava(t, version, "testdata/LogIn.java")(t, args...)
		cmd.Args = slices.Insert(cmd.Args, 1, g.allowedURLs())
		return linesOf(t, cmd)
	}
}

// properties are those of Kafka's client and tools.
func (g *guarded) properties(a attempt, version string) harness.Settings {
	s := harness.Settings{"security.protocol": a.Protocol}
	switch {
	case !a.hasTLS():
	case !a.PKCS12 && version != oldKafka: // which reads no PEM
		s = s.With(a.Trust.Settings(a.Identity))
	default:
		s["ssl.truststore.type"], s["ssl.truststore.location"], s["ssl.truststore.password"] = "PKCS12", a.Trust.StoreFile, harness.StorePassword
		if a.Identity != nil {
			s["ssl.keystore.type"], s["ssl.keystore.location"], s["ssl.keystore.password"] = "PKCS12", a.Identity.StoreFile, harness.StorePassword
		}
	}

	switch {
	case a.Mechanism == "":
		return s
	case a.Mechanism != bearer:
		return s.With(harness.PasswordLogin(a.Mechanism, a.User, a.Password))
	case version == oldKafka || a.want == wrongToken:
		// The one has no way of its own to get a token, and the other would look at it first.
		s["sasl.login.callback.handler.class"], s["sasl.jaas.config"] = "LogIn$Given", harness.JAAS(bearer, `token="`+a.Token+`"`)
	default:
		id := strings.ReplaceAll(a.name, " ", "-")
		g.provider.Grant(id, "secret", a.Token)
		s["sasl.login.callback.handler.class"] = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler"
		s["sasl.oauthbearer.token.endpoint.url"], s["sasl.jaas.config"] = g.provider.TokenURL, harness.JAAS(bearer, `clientId="`+id+`" clientSecret="secret"`)
	}
	return s.With(harness.Settings{"sasl.mechanism": bearer})
}

// kcatComplaint leaves out the times, and the names of connections.
var kcatComplaint = regexp.MustCompile(`(?m)^(?:%\d\|.*?\|FAIL\|.*/(?:bootstrap|\d+): |% Delivery failed for message: )(.*?)(?: \(after \d+ms.*)?$`)

func tryKcat(t *testing.T, a attempt) string {
	s := harness.Settings{"security.protocol": a.Protocol}
	if a.hasTLS() {
		s["ssl.ca.location"] = a.Trust.CertFile
	}
	if a.PKCS12 {
		s["ssl.keystore.location"], s["ssl.keystore.password"] = a.Identity.StoreFile, harness.StorePassword
	} else if a.Identity != nil {
		s["ssl.certificate.location"], s["ssl.key.location"] = a.CertFile, a.KeyFile
	}
	if a.Mechanism == bearer {
		s["sasl.mechanism"], s["enable.sasl.oauthbearer.unsecure.jwt"], s["sasl.oauthbearer.config"] = bearer, "true", "principal=billing"
	} else if a.Mechanism != "" {
		s["sasl.mechanism"], s["sasl.username"], s["sasl.password"] = a.Mechanism, a.User, a.Password
	}
	args := []string{"-F", os.DevNull, "-b", a.Addr, "-t", guardedTopic, "-p", "0"}
	for key, value := range s {
		args = append(args, "-X", key+"="+value)
	}

	var result harness.Result
	for _, verb := range [][]string{{"-P"}, {"-C", "-o", "0", "-c", "1"}} {
		cmd := harness.Command(harness.Tool(t, "kcat"), append(verb, args...)...)
		cmd.Stdin = strings.NewReader("from kcat\n")
		if result = harness.Run(t, cmd); result.Code != 0 {
			if complaint := kcatComplaint.FindStringSubmatch(result.Stderr); complaint != nil {
				return complaint[1]
			}
			return result.Stderr
		}
	}
	return strings.TrimSpace(result.Stdout)
}

func tryFranz(t *testing.T, a attempt) string {
	opts := []kgo.Opt{kgo.SeedBrokers(a.Addr)}
	if a.hasTLS() {
		opts = append(opts, kgo.DialTLSConfig(a.Trust.TLS(a.Identity)))
	}
	if a.Mechanism != "" {
		opts = append(opts, kgo.SASL(map[string]sasl.Mechanism{
			plain:    saslplain.Auth{User: a.User, Pass: a.Password}.AsMechanism(),
			scram256: scram.Auth{User: a.User, Pass: a.Password}.AsSha256Mechanism(),
			scram512: scram.Auth{User: a.User, Pass: a.Password}.AsSha512Mechanism(),
			bearer:   oauth.Auth{Token: a.Token}.AsMechanism(),
		}[a.Mechanism]))
	}
	if a.OldHandshake {
		versions := kversion.Stable()
		versions.SetMaxKeyVersion(kmsg.SASLHandshake.Int16(), 0)
		opts = append(opts, kgo.MaxVersions(versions))
	}
	client, err := kgo.NewClient(opts...)
	if err != nil {
		return err.Error()
	}
	defer client.Close()

	ctx := harness.Context(t)
	if err := client.Ping(ctx); err != nil {
		return err.Error()
	}
	if err := client.ProduceSync(ctx, &kgo.Record{Topic: guardedTopic, Value: []byte("from franz-go")}).FirstErr(); err != nil {
		return err.Error()
	}
	client.AddConsumeTopics(guardedTopic)
	fetches := client.PollRecords(ctx, 1)
	if fetches.NumRecords() == 0 {
		return fmt.Sprint(fetches.Err())
	}
	return string(fetches.Records()[0].Value)
}
