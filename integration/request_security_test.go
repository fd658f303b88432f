package integration

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// These scripts are for a broker that has no security settings. Package security has the others.

func (w *wire) checkSASLWithoutAMechanism() {
	for _, version := range w.versions(kmsg.SASLHandshake) {
		resp := answerTo[*kmsg.SASLHandshakeResponse](w, &kmsg.SASLHandshakeRequest{Version: version, Mechanism: "PLAIN"})
		w.expect("a handshake, "+atVersion(version), outcome(resp.ErrorCode, ""), "ILLEGAL_SASL_STATE")
	}
	for _, version := range w.versions(kmsg.SASLAuthenticate) {
		resp := answerTo[*kmsg.SASLAuthenticateResponse](w, &kmsg.SASLAuthenticateRequest{Version: version})
		w.expect("a token, "+atVersion(version), outcome(resp.ErrorCode, ""), "ILLEGAL_SASL_STATE")
	}
}

func (w *wire) checkACLsWithoutAnAuthorizer() {
	const topic, literal, read, allow = kmsg.ACLResourceTypeTopic, kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLOperationRead, kmsg.ACLPermissionTypeAllow
	for _, version := range w.versions(kmsg.CreateACLs) {
		created := answerTo[*kmsg.CreateACLsResponse](w, &kmsg.CreateACLsRequest{Version: version, Creations: []kmsg.CreateACLsRequestCreation{
			{ResourceType: topic, ResourcePatternType: literal, ResourceName: "orders", Principal: "User:billing", Host: "*", Operation: read, PermissionType: allow},
		}})
		described := answerTo[*kmsg.DescribeACLsResponse](w, &kmsg.DescribeACLsRequest{
			Version: version, ResourceType: topic, ResourcePatternType: literal, Operation: read, PermissionType: allow,
		})
		deleted := answerTo[*kmsg.DeleteACLsResponse](w, &kmsg.DeleteACLsRequest{Version: version, Filters: []kmsg.DeleteACLsRequestFilter{
			{ResourceType: topic, ResourcePatternType: literal, Operation: read, PermissionType: allow},
		}})
		for what, code := range map[string]int16{"creating": created.Results[0].ErrorCode, "describing": described.ErrorCode, "deleting": deleted.Results[0].ErrorCode} {
			w.expect(what+", "+atVersion(version), outcome(code, ""), "SECURITY_DISABLED")
		}
	}
}

func (w *wire) checkClientQuotas() {
	for _, version := range w.versions(kmsg.AlterClientQuotas) {
		client := w.newName()
		alter := func(validateOnly bool, op kmsg.AlterClientQuotasRequestEntryOp) string {
			return outcome(answerTo[*kmsg.AlterClientQuotasResponse](w, &kmsg.AlterClientQuotasRequest{
				Version: version, ValidateOnly: validateOnly, Entries: []kmsg.AlterClientQuotasRequestEntry{{
					Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "client-id", Name: &client}}, Ops: []kmsg.AlterClientQuotasRequestEntryOp{op},
				}},
			}).Entries[0].ErrorCode, "")
		}
		limits := func() string {
			return inWords(answerTo[*kmsg.DescribeClientQuotasResponse](w, &kmsg.DescribeClientQuotasRequest{
				Version: version, Components: []kmsg.DescribeClientQuotasRequestComponent{{EntityType: "client-id", Match: &client}},
			}).Entries, func(e kmsg.DescribeClientQuotasResponseEntry) string {
				return inWords(e.Values, func(v kmsg.DescribeClientQuotasResponseEntryValue) string { return fmt.Sprint(v.Key, "=", v.Value) })
			})
		}
		w.expect("only validating", alter(true, kmsg.AlterClientQuotasRequestEntryOp{Key: "consumer_byte_rate", Value: 9}), "ok")
		w.expect("a rate of 0", alter(false, kmsg.AlterClientQuotasRequestEntryOp{Key: "consumer_byte_rate"}), "INVALID_REQUEST")
		w.differs("request time", alter(true, kmsg.AlterClientQuotasRequestEntryOp{Key: "request_percentage", Value: 9}), "INVALID_REQUEST", "ok")
		w.expect("setting", alter(false, kmsg.AlterClientQuotasRequestEntryOp{Key: "producer_byte_rate", Value: 1024}), "ok")
		w.shows("the limits", limits, "producer_byte_rate=1024")
		w.expect("removing", alter(false, kmsg.AlterClientQuotasRequestEntryOp{Key: "producer_byte_rate", Remove: true}), "ok")
		w.shows("the limits", limits, "")
	}
}

func (w *wire) checkScramCredentials() {
	user := w.newName()
	alter := func(req kmsg.AlterUserSCRAMCredentialsRequest) string {
		return inWords(answerTo[*kmsg.AlterUserSCRAMCredentialsResponse](w, &req).Results,
			func(r kmsg.AlterUserSCRAMCredentialsResponseResult) string { return outcome(r.ErrorCode, "") })
	}
	credentials := func() string {
		r := answerTo[*kmsg.DescribeUserSCRAMCredentialsResponse](w, &kmsg.DescribeUserSCRAMCredentialsRequest{
			Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: user}},
		}).Results[0]
		return outcome(r.ErrorCode, inWords(r.CredentialInfos, func(c kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo) string {
			return fmt.Sprint(c.Mechanism, " ", c.Iterations)
		}))
	}
	upsertion := func(iterations int32) []kmsg.AlterUserSCRAMCredentialsRequestUpsertion {
		return []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{{Name: user, Mechanism: 2, Iterations: iterations, Salt: []byte("salt"), SaltedPassword: make([]byte, 64)}}
	}
	deletion := []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: user, Mechanism: 2}}
	w.expect("too few iterations", alter(kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: upsertion(4095)}), "UNACCEPTABLE_CREDENTIAL")
	w.expect("deleting what is not there", alter(kmsg.AlterUserSCRAMCredentialsRequest{Deletions: deletion}), "RESOURCE_NOT_FOUND")
	w.expect("storing", alter(kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: upsertion(5000)}), "ok")
	w.expect("two changes", alter(kmsg.AlterUserSCRAMCredentialsRequest{Deletions: deletion, Upsertions: upsertion(6000)}), "DUPLICATE_RESOURCE")
	w.shows("the credentials", credentials, "2 5000")
	w.expect("deleting", alter(kmsg.AlterUserSCRAMCredentialsRequest{Deletions: deletion}), "ok")
	w.shows("the credentials", credentials, "RESOURCE_NOT_FOUND")
}
