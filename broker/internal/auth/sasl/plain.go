package sasl

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"strconv"
	"strings"
)

// passwords holds digests, which compare in a time that says nothing of a length.
type passwords map[string][sha256.Size]byte

func digestPasswords(users map[string]string) passwords {
	digests := make(passwords, len(users))
	for user, password := range users {
		digests[user] = sha256.Sum256([]byte(password))
	}
	return digests
}

// plain checks the one message of RFC 4616.
func (e *Exchange) plain(_ context.Context, message string) (string, error) {
	fields := strings.SplitN(message, "\x00", 4)
	if len(fields) != 3 {
		return "", e.refuse("the PLAIN message is malformed").
			saying("Invalid SASL/PLAIN response: expected 3 tokens, got " + strconv.Itoa(len(fields)))
	}
	actAs, user, password := fields[0], fields[1], fields[2]

	const invalid = "Authentication failed: Invalid username or password"
	want, known := e.server.passwords[user]
	got := sha256.Sum256([]byte(password))
	same := subtle.ConstantTimeCompare(want[:], got[:]) == 1
	switch {
	case user == "":
		return "", e.refuse("no user was named").saying("Authentication failed: username not specified")
	case password == "":
		return "", e.refuse("no password was given").saying("Authentication failed: password not specified")
	case !known:
		return "", e.refuse("the listener's sasl.jaas.config has no user " + quote(user)).saying(invalid)
	case !same:
		return "", e.refuse("wrong password for user " + quote(user)).saying(invalid)
	case actAs != "" && actAs != user:
		return "", e.refuseProxy(user, actAs)
	}
	e.user = user
	return "", nil
}
