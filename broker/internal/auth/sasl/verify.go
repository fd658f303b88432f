package sasl

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/firn/firn/broker/internal/auth/certs"
)

// OAuthConfig says which tokens a listener accepts. Each field is named after
// the end of its setting, which begins with "sasl.oauthbearer.".
type OAuthConfig struct {
	JWKSURL     string        // jwks.endpoint.url: https, http or file
	JWKSRefresh time.Duration // jwks.endpoint.refresh.ms
	TLS         certs.Config  // for https: JAAS.TLS

	Issuer      string   // expected.issuer
	AnyIssuer   bool     // allow.unverified.issuer, which counts only without Issuer
	Audiences   []string // expected.audience: a token must name one of them
	AnyAudience bool     // allow.unverified.audience, which counts only without Audiences

	ClockSkew    time.Duration // clock.skew.seconds
	SubjectClaim string        // sub.claim.name; empty for "sub"
}

// Check finds what is missing or malformed, without reading the keys.
func (c OAuthConfig) Check() error {
	var faults []error
	if c.JWKSURL == "" {
		faults = append(faults, errors.New("sasl.oauthbearer.jwks.endpoint.url: OAUTHBEARER needs it to check signatures; set it to the identity provider's JWKS"))
	} else if _, err := parseEndpoint(c.JWKSURL); err != nil {
		faults = append(faults, fmt.Errorf("sasl.oauthbearer.jwks.endpoint.url: %w", err))
	}
	if c.Issuer == "" && !c.AnyIssuer {
		faults = append(faults, errors.New("sasl.oauthbearer.expected.issuer: OAUTHBEARER needs it; set it to the tokens' \"iss\", "+
			"or accept any with sasl.oauthbearer.allow.unverified.issuer=true"))
	}
	if len(c.Audiences) == 0 && !c.AnyAudience {
		faults = append(faults, errors.New("sasl.oauthbearer.expected.audience: OAUTHBEARER needs it; set it to the \"aud\" that names this cluster, "+
			"or accept tokens meant for any service with sasl.oauthbearer.allow.unverified.audience=true"))
	}
	return errors.Join(faults...)
}

// algorithms are those whose keys can be public. A token never chooses "none",
// nor an HMAC with a published key as its secret.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

type verifier struct {
	cfg  OAuthConfig
	keys *keyring
}

func newVerifier(ctx context.Context, cfg OAuthConfig, logger *slog.Logger) (*verifier, error) {
	if err := cfg.Check(); err != nil {
		return nil, err
	}
	source, err := openEndpoint(cfg.JWKSURL, cfg.TLS)
	if err != nil {
		return nil, err
	}
	keys, err := openKeyring(ctx, source.get, cfg.JWKSRefresh, logger.With("jwks", source.String()))
	if err != nil {
		return nil, fmt.Errorf("sasl.oauthbearer.jwks.endpoint.url: cannot read the keys at %s: %w", source, err)
	}
	return &verifier{cfg, keys}, nil
}

// verify returns whom a token names and when their session must end. Its errors
// quote single claims and never the token.
func (v *verifier) verify(ctx context.Context, token string) (user string, expiry time.Time, err error) {
	signed, err := jose.ParseSignedCompact(token, algorithms)
	if other := new(*jose.ErrUnexpectedSignatureAlgorithm); errors.As(err, other) {
		return "", time.Time{}, fmt.Errorf("the token's algorithm is %s, and only public-key signatures are accepted", quote(string((*other).Got)))
	} else if err != nil {
		return "", time.Time{}, errors.New("the token is not a signed JWT")
	}

	header := signed.Signatures[0].Header
	keys := v.keys.find(ctx, header.KeyID)
	if len(keys) == 0 {
		return "", time.Time{}, fmt.Errorf("the token is signed with key %s, which is not in the JWKS", quote(header.KeyID))
	}
	for _, key := range keys {
		if key.Algorithm != "" && key.Algorithm != header.Algorithm {
			continue
		}
		if payload, err := signed.Verify(key.Key); err == nil {
			return v.cfg.accept(payload, time.Now())
		}
	}
	return "", time.Time{}, errors.New("the token's signature is wrong")
}

// claims are looked up by their exact names, which a struct's fields would not be.
type claims map[string]json.RawMessage

// accept judges the claims of a token whose signature is good.
func (c OAuthConfig) accept(payload []byte, now time.Time) (user string, expiry time.Time, err error) {
	var (
		all                     claims
		issuer                  string
		audiences               jwt.Audience
		issued, begins, expires *jwt.NumericDate
	)
	if json.Unmarshal(payload, &all) != nil {
		return "", time.Time{}, errors.New("the token's claims are not a JSON object")
	}
	subject := cmp.Or(c.SubjectClaim, "sub")
	err = cmp.Or(claim(all, subject, &user), claim(all, "iss", &issuer), claim(all, "aud", &audiences),
		claim(all, "iat", &issued), claim(all, "nbf", &begins), claim(all, "exp", &expires))
	switch {
	case err != nil:
	case strings.TrimSpace(user) == "": // The name itself stays whole, or "admin " would be admin.
		err = fmt.Errorf("the token names no user in its claim %q; see sasl.oauthbearer.sub.claim.name", subject)
	case expires == nil || issued == nil:
		err = errors.New(`the token lacks the claim "exp" or "iat"`)
	case !now.Before(expires.Time().Add(c.ClockSkew)):
		err = fmt.Errorf("the token of %s expired at %s", quote(user), expires.Time().UTC().Format(time.RFC3339))
	case begins != nil && now.Add(c.ClockSkew).Before(begins.Time()):
		err = fmt.Errorf("the token of %s is not valid before %s", quote(user), begins.Time().UTC().Format(time.RFC3339))
	case c.Issuer != "" && issuer != c.Issuer:
		err = fmt.Errorf("the token's issuer is %s, which is not sasl.oauthbearer.expected.issuer", quote(issuer))
	case len(c.Audiences) > 0 && !slices.ContainsFunc(c.Audiences, audiences.Contains):
		err = fmt.Errorf("the token's audience is %s, which is not in sasl.oauthbearer.expected.audience", quote(strings.Join(audiences, ",")))
	}
	if err != nil {
		return "", time.Time{}, err
	}
	if expiry = expires.Time(); !now.Before(expiry) {
		expiry = expiry.Add(c.ClockSkew) // or the session would end before it began
	}
	return user, expiry, nil
}

// claim leaves into as it is if the token has no such claim.
func claim[T any](all claims, name string, into *T) error {
	if raw, ok := all[name]; ok && json.Unmarshal(raw, into) != nil {
		return fmt.Errorf("the token's claim %q has the wrong type", name)
	}
	return nil
}
