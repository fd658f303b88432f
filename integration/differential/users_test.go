package differential

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type upsertion = kmsg.AlterUserSCRAMCredentialsRequestUpsertion

// playUsers stores, describes and deletes SCRAM credentials.
func (h *history) playUsers() {
	for range 80 {
		req := new(kmsg.AlterUserSCRAMCredentialsRequest)
		if !h.oneIn(3) {
			req.Upsertions = some(h, h.anyUpsertion)
		}
		if h.oneIn(2) {
			req.Deletions = some(h, func() kmsg.AlterUserSCRAMCredentialsRequestDeletion {
				u := h.anyUpsertion()
				return kmsg.AlterUserSCRAMCredentialsRequestDeletion{Name: u.Name, Mechanism: u.Mechanism}
			})
		}
		h.send(1, req)
		h.settleMetadata()
		h.send(1, &kmsg.DescribeUserSCRAMCredentialsRequest{Users: orNull(h, some(h, func() kmsg.DescribeUserSCRAMCredentialsRequestUser {
			return kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: h.anyUpsertion().Name}
		}))})
	}
	// These come last, as only Kafka has the users afterwards.
	h.provoke(uselessCredential)
	h.send(1, &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []upsertion{
		{Name: "unsalted", Mechanism: 1, Iterations: 4096, SaltedPassword: make([]byte, 32)},
		{Name: "short", Mechanism: 2, Iterations: 4096, Salt: []byte("salt"), SaltedPassword: make([]byte, 32)},
	}})
	h.checkCompared(kmsg.AlterUserSCRAMCredentials, kmsg.DescribeUserSCRAMCredentials)
}

func (h *history) anyUpsertion() upsertion {
	mechanism := pick[int8](h, 1, 2)
	return upsertion{
		Name: mostly(h, pick(h, "billing", "reader", "a/b é", "a=b,c", "*"), ""), Mechanism: mostly(h, mechanism, 0, 3, -1),
		Iterations: mostly(h, pick[int32](h, 4096, 16384), 4095, 16385, -1),
		Salt:       []byte("salt"), SaltedPassword: bytes.Repeat([]byte{1}, 32*int(mechanism)),
	}
}
