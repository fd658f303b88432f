package bucket

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
)

func TestRestoredACLsAndALocalTopicsPolicyAreInForce(t *testing.T) {
	t.Parallel()
	b := harness.StartBroker(t, harness.EagerCleaner(), harness.Settings{
		"remote.storage.url":             "file://" + t.TempDir(),
		"authorizer.class.name":          "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		"allow.everyone.if.no.acl.found": "true",
	})
	local := &harness.Keyed{Topic: "local"}
	b.CreateTopic(local.Topic, 1, harness.CompactAtOnce())
	b.CreateTopic("invoices", 1)
	harness.Output(t, harness.Firn(t, "acl", "add", "billing", "--producer", "--topic", "invoices", "-b", b.Addr))
	// An upload waits for a description, which then has the ACLs too.
	b.NewTopic("orders", 1).Produce(t, b.Client(), harness.Load{Batches: 1, Records: 1, Size: 10})
	b.MakeCold("orders")
	b.Kill()

	b.WipeDisk()
	b.Restore()
	b.Start()
	refusal := b.Client().ProduceSync(harness.Context(t), &kgo.Record{Topic: "invoices"}).FirstErr()
	if !errors.Is(refusal, kerr.TopicAuthorizationFailed) {
		t.Errorf("a stranger's record is answered with %v", refusal)
	}
	// The restore has given it a manifest, which must not pass for records in the bucket.
	local.Put(t, b.Client(), "a", "1", "b", "1", "a", "2")
	awaitSurvivors(t, &b.Endpoint, local)
}
