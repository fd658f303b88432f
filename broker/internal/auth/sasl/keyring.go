package sasl

import (
	"context"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
)

const (
	// keyPause is the least time between two readings of the JWKS, whatever keys
	// strangers' tokens name.
	keyPause       = 10 * time.Second
	defaultRefresh = time.Hour
	minRSABits     = 2048
	maxKeys        = 100
)

// keyring holds an identity provider's public keys. It reads them again on a
// schedule, and when a token names a key that it lacks. While that fails, the
// last keys stay in use.
type keyring struct {
	read    func(context.Context) ([]byte, error)
	refresh time.Duration
	logger  *slog.Logger

	current atomic.Pointer[keySet]
	stop    context.CancelFunc
	stopped chan struct{}
}

// keySet is the outcome of one reading. It never changes.
type keySet struct {
	keys     []jose.JSONWebKey
	rested   time.Time     // when the next reading may begin
	wanted   chan struct{} // holds a request for that reading
	replaced chan struct{} // closed when it has ended
}

func newKeySet(keys []jose.JSONWebKey, rested time.Time) *keySet {
	return &keySet{keys: keys, rested: rested, wanted: make(chan struct{}, 1), replaced: make(chan struct{})}
}

func openKeyring(ctx context.Context, read func(context.Context) ([]byte, error), refresh time.Duration, logger *slog.Logger) (*keyring, error) {
	if refresh <= 0 {
		refresh = defaultRefresh
	}
	k := &keyring{read: read, refresh: refresh, logger: logger, stopped: make(chan struct{})}
	keys, err := k.load(ctx)
	if err != nil {
		return nil, err
	}
	if len(keys) == 0 {
		return nil, errNoKeys
	}
	k.current.Store(newKeySet(keys, time.Time{}))
	ctx, k.stop = context.WithCancel(context.WithoutCancel(ctx))
	go k.run(ctx)
	return k, nil
}

func (k *keyring) close() {
	k.stop()
	<-k.stopped
}

func (k *keyring) run(ctx context.Context) {
	defer close(k.stopped)
	for wait := k.refresh; ; {
		last := k.current.Load()
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		case <-last.wanted:
		}
		keys, err := k.load(ctx)
		switch wait = k.refresh; {
		case ctx.Err() != nil:
			return
		case err != nil:
			keys, wait = last.keys, min(k.refresh, keyPause)
			k.logger.Warn("cannot read OAUTHBEARER's keys, and goes on with the last ones", "error", err)
		case len(keys) == 0:
			k.logger.Warn("every OAUTHBEARER login will fail", "error", errNoKeys)
		}
		k.current.Store(newKeySet(keys, time.Now().Add(keyPause)))
		close(last.replaced)
	}
}

// find returns the keys that may have signed a token: those with its key id, or
// all if it has none. If there is no such key, it may wait for another reading.
func (k *keyring) find(ctx context.Context, id string) []jose.JSONWebKey {
	set := k.current.Load()
	if keys := set.with(id); len(keys) > 0 || time.Now().Before(set.rested) {
		return keys
	}
	select {
	case set.wanted <- struct{}{}:
	default:
	}
	select {
	case <-set.replaced:
	case <-k.stopped:
	case <-ctx.Done():
	}
	return k.current.Load().with(id)
}

func (s *keySet) with(id string) []jose.JSONWebKey {
	return slices.DeleteFunc(slices.Clone(s.keys), func(key jose.JSONWebKey) bool { return id != "" && key.KeyID != id })
}

func (k *keyring) load(ctx context.Context) ([]jose.JSONWebKey, error) {
	document, err := k.read(ctx)
	if err != nil {
		return nil, err
	}
	return parseKeys(document)
}

var errNoKeys = errors.New("the JWKS has no public key for signatures: RSA of 2048 bits or more, EC or Ed25519")

// parseKeys passes over the keys that it cannot use, as RFC 7517 asks.
func parseKeys(document []byte) ([]jose.JSONWebKey, error) {
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if json.Unmarshal(trimBOM(document), &set) != nil || set.Keys == nil {
		return nil, errors.New(`it is not a JWKS, which is a JSON object with a list of "keys"; the provider's /.well-known/openid-configuration names one as "jwks_uri"`)
	}
	if len(set.Keys) > maxKeys {
		return nil, errors.New("the JWKS has more than 100 keys")
	}
	var keys []jose.JSONWebKey
	for _, raw := range set.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(raw) != nil || key.Use != "" && key.Use != "sig" {
			continue
		}
		key = key.Public() // of a shared secret, that is not valid
		if weak, ok := key.Key.(*rsa.PublicKey); key.Valid() && (!ok || weak.N.BitLen() >= minRSABits) {
			keys = append(keys, key)
		}
	}
	return keys, nil
}
