package sasl

import (
	"context"
	"fmt"
	"regexp"
	"strings"
)

const (
	bearerSeparator = "\x01"
	bearerToken     = `[-_~+/.a-zA-Z0-9]+=*`
	extensionKey    = `[A-Za-z]+`
	extensionValue  = `[\x20-\x7e\t\r\n]+`

	// invalidToken is all that Kafka tells a client of what is wrong with its token.
	invalidToken = `{"status":"invalid_token"}`
)

var (
	bearerFirst = regexp.MustCompile(`^n,(?:a=(` + saslName + `))?,((?:\x01` + extensionKey + `=` + extensionValue + `)*)\x01\x01$`)
	bearerAuth  = regexp.MustCompile(`\x01auth=(?i:bearer) +(` + bearerToken + `)(?:\x01|$)`)
)

// bearer checks the first message of RFC 7628. Its extensions mean nothing here.
func (e *Exchange) bearer(ctx context.Context, message string) (string, error) {
	m := bearerFirst.FindStringSubmatch(message)
	if m == nil {
		return "", e.refuse("the OAUTHBEARER message is malformed")
	}
	actAs, auth := unescapeName(m[1]), bearerAuth.FindStringSubmatch(m[2])
	if auth == nil {
		return "", e.refuse("the OAUTHBEARER message has no bearer token")
	}

	user, expiry, err := e.server.tokens.verify(ctx, auth[1])
	if err != nil {
		// The failure goes out as a challenge, and becomes an error once the client
		// has answered that. Kafka would take another token instead; one is enough.
		e.pending = e.refuse(err.Error())
		e.next = func(_ context.Context, answer string) (string, error) {
			if answer == bearerSeparator {
				return "", e.pending.saying(invalidToken)
			}
			return "", e.pending
		}
		return invalidToken, nil
	}
	if actAs != "" && actAs != user {
		return "", e.refuseProxy(user, actAs).saying(fmt.Sprintf(
			"Authentication failed: Client requested an authorization id (%.200s) that is different from the token's principal name (%.200s)",
			strings.ToValidUTF8(actAs, "?"), user))
	}
	e.user, e.expiry = user, expiry
	return "", nil
}
