package differential

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type (
	entityPart = kmsg.AlterClientQuotasRequestEntryEntity
	quotaOp    = kmsg.AlterClientQuotasRequestEntryOp
	quotaEntry = kmsg.AlterClientQuotasRequestEntry
)

// playQuotas sets and describes quotas. They are too high to hold the test back.
func (h *history) playQuotas() {
	for range 40 {
		h.play(3, h.alterQuotas)
		h.settleMetadata()
		h.play(8, h.describeQuotas)
	}
	billing := []entityPart{{Type: "user", Name: new("billing")}}
	for _, entry := range []quotaEntry{
		{Entity: billing, Ops: []quotaOp{{Key: "request_percentage", Value: 50}}},
		{Entity: billing, Ops: []quotaOp{{Key: "controller_mutation_rate", Value: 50}}},
		{Entity: []entityPart{{Type: "ip", Name: new("127.0.0.1")}}, Ops: []quotaOp{{Key: "connection_creation_rate", Value: 50}}},
	} {
		h.provoke(otherQuotas)
		h.send(1, &kmsg.AlterClientQuotasRequest{ValidateOnly: true, Entries: []quotaEntry{entry}})
	}
	rate := quotaEntry{Entity: billing, Ops: []quotaOp{{Key: "producer_byte_rate", Value: 1 << 40}}}
	h.send(1, &kmsg.AlterClientQuotasRequest{ValidateOnly: true, Entries: []quotaEntry{rate, rate}})
	h.checkCompared(kmsg.AlterClientQuotas, kmsg.DescribeClientQuotas)
}

func (h *history) quotaName() *string {
	return mostly(h, pick(h, nil, new("billing"), new("a/b é")), new(""), new("*"), new("<default>"))
}

func (h *history) alterQuotas() {
	entries := some(h, func() (entry quotaEntry) {
		for _, kind := range mostly(h, pick(h, []string{"user"}, []string{"client-id"}, []string{"user", "client-id"}), nil, []string{"shop"}, []string{"user", "ip"}) {
			entry.Entity = append(entry.Entity, entityPart{Type: kind, Name: h.quotaName()})
		}
		entry.Ops = some(h, func() quotaOp {
			return quotaOp{
				Key:   mostly(h, pick(h, "producer_byte_rate", "consumer_byte_rate"), "rate", ""),
				Value: mostly(h, float64(1<<40+h.IntN(3)), 0, -1, 1<<40+0.5, 1<<63, 1e19), Remove: h.oneIn(3),
			}
		})
		return entry
	})
	entries = distinct(entries, func(entry quotaEntry) (key string) {
		for _, part := range entry.Entity {
			if key += part.Type; part.Name != nil {
				key += fmt.Sprintf("%q", *part.Name)
			}
		}
		return key
	})
	h.send(1, &kmsg.AlterClientQuotasRequest{Version: h.version(kmsg.AlterClientQuotas), Entries: entries, ValidateOnly: h.oneIn(6)})
}

func (h *history) describeQuotas() {
	h.send(1, &kmsg.DescribeClientQuotasRequest{Version: h.version(kmsg.DescribeClientQuotas), Strict: h.oneIn(2), Components: some(h, func() kmsg.DescribeClientQuotasRequestComponent {
		c := kmsg.DescribeClientQuotasRequestComponent{EntityType: mostly(h, pick(h, "user", "client-id"), "ip", "ip", "shop", ""), Match: h.quotaName()}
		if c.Match == nil {
			c.MatchType = pick(h, kmsg.QuotasMatchTypeDefault, kmsg.QuotasMatchTypeAny)
		}
		c.MatchType = mostly(h, c.MatchType, 0, 1, 2, 3)
		return c
	})})
}
