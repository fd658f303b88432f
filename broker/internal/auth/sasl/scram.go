package sasl

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
)

// The broker's side of RFC 5802 is not xdg-go/scram's, because that insists on
// the nonce coming back unchanged. librdkafka before 2.6.1 puts its own in front
// once more, and signs the result. Kafka 3 allows that, and Debian's kcat needs it.

const (
	saslName   = `(?:[^\x00=,]|=2C|=3D)+`
	scramNonce = `[\x21-\x2b\x2d-\x7e]+`
	scramExtra = `(?:,[A-Za-z]+=[^\x00,]+)*`

	// maxNonceBytes bounds a client's nonce and extensions together. The broker holds
	// them several times over for a client that has yet to prove anything.
	maxNonceBytes = 512
)

var (
	clientFirst = regexp.MustCompile(`^(n,(?:a=(` + saslName + `))?,)(n=(` + saslName + `),r=(` + scramNonce + `)(` + scramExtra + `))$`)
	clientFinal = regexp.MustCompile(`^(c=([^,]+),r=(` + scramNonce + `)` + scramExtra + `),p=([^,]+)$`)

	unescapeName = strings.NewReplacer("=2C", ",", "=3D", "=").Replace
)

// challenge is what the broker remembers between a SCRAM client's two messages.
type challenge struct {
	user         string
	credential   Credential
	header       string // of the first message, which the proof covers only as the second repeats it
	theirs, ours string // the nonces
	transcript   string // both first messages
}

func (e *Exchange) scramFirst(_ context.Context, message string) (string, error) {
	m := clientFirst.FindStringSubmatch(message)
	if m == nil {
		return "", e.refuse("the first SCRAM message is malformed")
	}
	header, actAs, bare, user, nonce, extensions := m[1], unescapeName(m[2]), m[3], unescapeName(m[4]), m[5], m[6]

	// These come before the lookup, so that their words say nothing of who exists.
	if len(nonce)+len(extensions) > maxNonceBytes {
		return "", e.refuse(fmt.Sprintf("the SCRAM nonce and extensions have more than %d bytes", maxNonceBytes))
	}
	if actAs != "" && actAs != user {
		return "", e.refuseProxy(user, actAs)
	}
	if strings.Contains(strings.ToLower(extensions)+",", ",tokenauth=true,") {
		return "", e.refuse("the client offered a delegation token, and Firn issues none")
	}
	credential, ok := e.server.lookup(user, e.mechanism)
	if !ok {
		return "", e.refuse("user " + quote(user) + " has no " + e.mechanism + " credential")
	}

	ours := rand.Text()
	answer := fmt.Sprintf("r=%s,s=%s,i=%d", nonce+ours, base64.StdEncoding.EncodeToString(credential.Salt), credential.Iterations)
	c := challenge{user: user, credential: credential, header: header, theirs: nonce, ours: ours, transcript: bare + "," + answer}
	e.next = func(_ context.Context, message string) (string, error) { return e.scramFinal(c, message) }
	return answer, nil
}

func (e *Exchange) scramFinal(c challenge, message string) (string, error) {
	m := clientFinal.FindStringSubmatch(message)
	if m == nil {
		return "", e.refuse("the last SCRAM message is malformed")
	}
	transcript, binding, nonce := c.transcript+","+m[1], m[2], m[3]
	proof, err := base64.StdEncoding.DecodeString(m[4])

	hash := scramHashes[e.mechanism]
	clientKey := sign(hash, c.credential.StoredKey, transcript)
	switch {
	case err != nil || len(proof) != len(clientKey):
		return "", e.refuse("the SCRAM proof is malformed")
	case binding != base64.StdEncoding.EncodeToString([]byte(c.header)):
		return "", e.refuse("the last SCRAM message does not repeat the first one's header")
	case nonce != c.theirs+c.ours && nonce != c.theirs+c.theirs+c.ours:
		return "", e.refuse("the last SCRAM message has another nonce")
	}
	subtle.XORBytes(clientKey, clientKey, proof)
	if !hmac.Equal(digest(hash, clientKey), c.credential.StoredKey) {
		return "", e.refuse("wrong password for user " + quote(c.user))
	}
	e.user = c.user
	return "v=" + base64.StdEncoding.EncodeToString(sign(hash, c.credential.ServerKey, transcript)), nil
}
