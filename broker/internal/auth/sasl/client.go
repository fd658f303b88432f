package sasl

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	franz "github.com/twmb/franz-go/pkg/sasl"
	"github.com/xdg-go/scram"
)

// Login is who a client logs in as.
type Login struct {
	Mechanism      string
	User, Password string      // for PLAIN and SCRAM
	Token          TokenConfig // for OAUTHBEARER
}

// Check finds what is missing or malformed, without any I/O.
func (l Login) Check() error {
	switch {
	case !slices.Contains(Mechanisms(), l.Mechanism):
		return unknownMechanism(l.Mechanism)
	case l.Mechanism == OAuthBearer:
		return l.Token.check()
	case l.User == "" || l.Password == "":
		return fmt.Errorf(`sasl.jaas.config: %s needs a username and a password, as in %s required username="admin" password="...";`,
			l.Mechanism, modules[l.Mechanism])
	}
	return nil
}

// Client logs in on any number of connections at once, and keeps its token or
// salted password between them. It is a mechanism for franz-go's client.
type Client struct {
	login  Login
	scram  *scram.Client
	tokens *tokenSource
}

// NewClient does no I/O.
func NewClient(login Login) (c *Client, err error) {
	if err := login.Check(); err != nil {
		return nil, err
	}
	c = &Client{login: login}
	switch login.Mechanism {
	case ScramSHA256, ScramSHA512:
		c.scram, err = scramHashes[login.Mechanism].NewClientUnprepped(login.User, login.Password, "")
	case OAuthBearer:
		c.tokens, err = newTokenSource(login.Token)
	}
	return c, err
}

// Name is the mechanism, for SaslHandshake.
func (c *Client) Name() string { return c.login.Mechanism }

// Authenticate begins a login, and returns its first message. Each answer of the
// broker goes to the session's Challenge, which returns the next message or that
// the login is done. No message follows done.
func (c *Client) Authenticate(ctx context.Context, _ string) (franz.Session, []byte, error) {
	switch c.login.Mechanism {
	case Plain:
		return plainSession{}, []byte("\x00" + c.login.User + "\x00" + c.login.Password), nil
	case OAuthBearer:
		token, err := c.tokens.token(ctx)
		if err != nil {
			return nil, nil, err
		}
		fields := []string{"n,,", "auth=Bearer " + token}
		for _, key := range slices.Sorted(maps.Keys(c.login.Token.Extensions)) {
			fields = append(fields, key+"="+c.login.Token.Extensions[key])
		}
		return bearerSession{c.tokens, token}, []byte(strings.Join(append(fields, "", ""), bearerSeparator)), nil
	}
	conversation := c.scram.NewConversation()
	first, err := conversation.Step("")
	return scramSession{conversation}, []byte(first), err
}

type plainSession struct{}

func (plainSession) Challenge([]byte) (done bool, next []byte, err error) { return true, nil, nil }

type bearerSession struct {
	source *tokenSource
	token  string
}

func (s bearerSession) Challenge(answer []byte) (done bool, next []byte, err error) {
	if len(answer) == 0 {
		return true, nil, nil
	}
	s.source.forget(s.token)
	return false, []byte(bearerSeparator), nil // which has the broker fail the login, and log why
}

type scramSession struct{ *scram.ClientConversation }

var askedIterations = regexp.MustCompile(`^[^,]*,[^,]*,i=([^,]*)`)

func (s scramSession) Challenge(answer []byte) (done bool, next []byte, err error) {
	// The library would work for as long as the other side asks.
	if m := askedIterations.FindSubmatch(answer); m != nil {
		if n, err := strconv.Atoi(string(m[1])); err != nil || n > MaxIterations {
			return false, nil, fmt.Errorf("the broker asks for %s SCRAM iterations, and the most is %d", quote(string(m[1])), MaxIterations)
		}
	}
	message, err := s.Step(string(answer))
	if err != nil {
		return false, nil, fmt.Errorf("the broker did not prove that it knows the user's SCRAM credential: %w", err)
	}
	return s.Valid(), []byte(message), nil
}
