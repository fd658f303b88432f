// DescribeUserScramCredentials, version 0.

package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth/acl"
	"github.com/firn/firn/broker/internal/auth/sasl"
	"github.com/firn/firn/broker/internal/meta"
)

// scramMechanisms are in the order of their numbers on the wire, which begin at 1.
var scramMechanisms = []string{sasl.ScramSHA256, sasl.ScramSHA512}

var (
	errRepeatedUser = meta.Refuse(kerr.DuplicateResource, "the request names this user more than once; each of a user's mechanisms takes a request of its own")
	errUnknownUser  = meta.Refuse(kerr.ResourceNotFound, "this user has no SCRAM credential")
)

// describeUserScramCredentials describes every user if the request names none.
func (c *call) describeUserScramCredentials(ctx context.Context, req *kmsg.DescribeUserSCRAMCredentialsRequest, resp *kmsg.DescribeUserSCRAMCredentialsResponse) {
	if err := c.client.Check(acl.Describe, acl.Cluster); err != nil {
		resp.ErrorCode, resp.ErrorMessage = c.explain(err)
		for range req.Users { // without their names, as in Kafka
			resp.Results = append(resp.Results, kmsg.DescribeUserSCRAMCredentialsResponseResult{ErrorCode: resp.ErrorCode})
		}
		return
	}
	users := c.recentImage(ctx).Users()
	if len(req.Users) == 0 {
		for name := range users.Names() {
			if !c.hold(describedBytes + len(name)) {
				return
			}
			resp.Results = append(resp.Results, describeUser(name, users.Of(name)))
		}
	}
	for in, repeated := range distinct(req.Users, func(u kmsg.DescribeUserSCRAMCredentialsRequestUser) string { return u.Name }) {
		out := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: in.Name}
		switch credentials := users.Of(in.Name); {
		case repeated:
			out.ErrorCode, out.ErrorMessage = c.explain(errRepeatedUser)
		case credentials == nil:
			out.ErrorCode, out.ErrorMessage = c.explain(errUnknownUser)
		default:
			out = describeUser(in.Name, credentials)
		}
		resp.Results = append(resp.Results, out)
	}
}

func describeUser(name string, credentials map[string]meta.Credential) kmsg.DescribeUserSCRAMCredentialsResponseResult {
	out := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: name}
	for i, mechanism := range scramMechanisms {
		if credential, found := credentials[mechanism]; found {
			out.CredentialInfos = append(out.CredentialInfos,
				kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{Mechanism: int8(i + 1), Iterations: int32(credential.Iterations)})
		}
	}
	return out
}
