package security

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/oauth"

	"github.com/firn/firn/integration/internal/harness"
)

func TestBrokersReplicateWithTokensFromAProvider(t *testing.T) {
	harness.OnlyFull(t)
	t.Parallel()
	provider := harness.StartProvider(t)
	provider.Grant("cluster", hush, provider.Sign(provider.Claims("broker")))
	c := harness.NewCluster(t, harness.ClusterSpec{Settings: provider.Settings().With(harness.Settings{
		"authorizer.class.name":                "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"super.users":                          "User:broker;User:admin",
		"sasl.enabled.mechanisms":              "OAUTHBEARER",
		"sasl.mechanism.inter.broker.protocol": "OAUTHBEARER",
		"sasl.oauthbearer.token.endpoint.url":  provider.TokenURL,

		"listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config": harness.JAAS("OAUTHBEARER", `clientId="cluster" clientSecret="`+hush+`"`),
	})})
	for _, b := range c.Brokers {
		b.Secure("SASL_PLAINTEXT")
	}
	c.Use(kgo.SASL(oauth.Auth{Token: provider.Sign(provider.Claims("admin"))}.AsMechanism()))
	c.Start()

	ledger := c.NewTopic("orders", 3)
	ledger.Produce(t, c.Client(), harness.Load{Batches: 3, Records: 10, Size: 100})
	c.ExpectEqualReplicas("orders")
	c.Verify(ledger)
}
