package security

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/integration/internal/harness"
)

// The table is the broker's own, with its private requests, so a new one is tried unasked.
func TestEveryRequestIsRefusedBeforeLogin(t *testing.T) {
	t.Parallel()
	ca := harness.NewAuthority(t)
	b := harness.NewBroker(t, plainUsers("SASL_PLAINTEXT"), plainUsers("SASL_SSL"), ca.Settings(ca.Issue("broker")),
		harness.Settings{"connection.failed.authentication.delay.ms": "0", "connection.authentication.timeout.ms": "600000"})
	inClear, secure := b.Listen("SASL_PLAINTEXT"), b.Listen("SASL_SSL")
	b.Start()
	stages := map[string]func() visitor{
		"at once":        func() visitor { return visit(t, inClear.Addr) },
		"after TLS":      func() visitor { return visitTLS(t, secure.Addr, ca.TLS(nil)) },
		"after versions": func() visitor { v := visit(t, inClear.Addr); v.versions(); return v },
		"after a handshake": func() visitor {
			v := visit(t, inClear.Addr)
			v.handshake(1, "PLAIN")
			return v
		},
		"in place of a bare token": func() visitor {
			v := visit(t, inClear.Addr)
			v.handshake(0, "PLAIN")
			return v
		},
		"after a wrong password": func() visitor { v := visit(t, inClear.Addr); v.logIn("billing"); return v },
	}

	table := visit(t, inClear.Addr).ask(new(kmsg.ApiVersionsRequest)).(*kmsg.ApiVersionsResponse).ApiKeys
	table = slices.DeleteFunc(table, func(api kmsg.ApiVersionsResponseApiKey) bool {
		return slices.Contains([]kmsg.Key{kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate}, kmsg.Key(api.ApiKey))
	})
	if !slices.ContainsFunc(table, func(api kmsg.ApiVersionsResponseApiKey) bool { return kmsg.RequestForKey(api.ApiKey) == nil }) {
		t.Fatalf("the table has no private request: %v", table)
	}
	tried := 0
	for _, api := range table {
		for version := api.MinVersion; version <= api.MaxVersion; version++ {
			for stage, reach := range stages {
				if version < api.MaxVersion && stage != "at once" && !harness.Full() {
					continue
				}
				v := reach()
				if got := v.raw(emptyRequest(api.ApiKey, version)); got != "closed" {
					t.Errorf("request %d (%s) in version %d, %s: got %s", api.ApiKey, kmsg.NameForKey(api.ApiKey), version, stage, got)
				}
				v.Close()
				tried++
			}
		}
	}
	// None was closed for being malformed, and none was carried out in silence.
	if got := b.Metric("firn_connections_dropped_total", `reason="unauthenticated"`); got != float64(tried) {
		t.Errorf("of %d connections, %v were dropped for want of a login", tried, got)
	}
	served := b.Metric("firn_requests_total")
	for _, name := range []string{"ApiVersions", "SASLHandshake", "SASLAuthenticate"} {
		served -= b.Metric("firn_requests_total", fmt.Sprintf("request=%q", name))
	}
	if served != 0 {
		t.Errorf("%v requests were served", served)
	}

	// It is the login that they lacked.
	for _, api := range table {
		v := visit(t, inClear.Addr)
		if v.logIn("reader"); v.raw(emptyRequest(api.ApiKey, api.MaxVersion)) == "closed" {
			t.Errorf("request %d (%s) is refused after the login too", api.ApiKey, kmsg.NameForKey(api.ApiKey))
		}
	}
}

// emptyRequest is a frame that claims to be a broker's, and asks for nothing.
func emptyRequest(key, version int16) []byte {
	req := kmsg.RequestForKey(key)
	if req == nil {
		head := kbin.AppendInt32(kbin.AppendInt16(kbin.AppendInt16(nil, key), version), 1)
		return kbin.AppendBytes(nil, append(kbin.AppendString(head, "firn-broker-2"), make([]byte, 16)...))
	}
	if produce, ok := req.(*kmsg.ProduceRequest); ok {
		produce.Acks = 1
	}
	req.SetVersion(version)
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("firn-broker-2")).AppendRequest(nil, req, 1)
}
