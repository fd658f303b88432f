package security

import (
	"errors"
	"strings"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

// twoParts is a segment a little larger than the largest that goes in one request.
var twoParts = harness.Load{Batches: 4 * 17, Records: 16, Size: 16 << 10}

func awaitPhrase(t *testing.T, said func() string, phrase string) {
	t.Helper()
	harness.Eventually(t, "the broker says "+phrase, func() error {
		if text := said(); !strings.Contains(text, phrase) {
			return errors.New("it says:\n" + text)
		}
		return nil
	})
}

func TestRoleCredentialsAreNamedRenewedAndNeverShown(t *testing.T) {
	t.Parallel()
	harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
		role, proxy := bucket.NewRole(harness.SamplePolicy(t)), storeproxy.Start(t, bucket.Server.Addr)
		parts := storeproxy.Ops(storeproxy.PutPart)
		// A match is asked as each request arrives, so the first part passes and the second does not.
		proxy.Inject(storeproxy.Fault{}, parts, storeproxy.Nth(2), func(storeproxy.Request) bool { role.Expire(); return true })
		proxy.Inject(storeproxy.Fault{Refuse: storeproxy.ExpiredToken}, func(r storeproxy.Request) bool { return role.Expired(r.Token) })

		b := harness.NewBroker(t, bucket.Keyless(), harness.Settings{"remote.storage.endpoint": proxy.URL, "remote.storage.stall.timeout.ms": "600000"})
		b.Env = role.Env()
		b.Start()
		awaitPhrase(t, b.Log, "the container's role")

		ledger, producer := b.NewTopic("large", 1), b.Client()
		ledger.Produce(t, producer, twoParts)
		b.MakeCold("large")
		refused := proxy.Requests(parts, func(r storeproxy.Request) bool { return r.Status == storeproxy.ExpiredToken.Status })
		if begun := proxy.Requests(storeproxy.Ops(storeproxy.BeginUpload)); len(refused) != 1 || len(begun) != 1 {
			t.Errorf("want one upload that outlived the refusal of a part; got %v and %v", begun, refused)
		}

		role.SetDown(true)
		role.Expire()
		small := b.NewTopic("small", 1, harness.SegmentPerBatch())
		small.Produce(t, producer, harness.Load{Batches: 3, Records: 1, Size: 1000})
		awaitPhrase(t, b.Log, "asking the container's role: it answered 503")
		status := func() string {
			return b.CLI("", "tier", "status").Stdout + b.CLI("", "tier", "status", "--json").Stdout
		}
		awaitPhrase(t, status, "ExpiredToken: injected by the proxy [hidden]")
		b.Verify(small)
		_, metrics := b.Get("/metrics")
		shown := status() + metrics

		role.SetDown(false)
		b.MakeCold("small")
		b.Verify(small)
		b.Verify(ledger)
		shown += b.Log() + b.Process().Stdout()
		for _, secret := range role.Secrets() {
			if strings.Contains(shown, secret) {
				t.Errorf("the broker showed %q", secret)
			}
		}
	})
}
