package harness

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

// Role is the credentials endpoint of a container, on loopback. It hands out temporary
// credentials of MinIO's. Those last a quarter of an hour at the least, so a proxy must
// refuse the ones that Expire has ended.
type Role struct {
	url, token string
	assume     func() (credentials.Value, error)

	mu      sync.Mutex
	issued  []credentials.Value
	expired int // the first so many of issued
	down    bool
}

// NewRole starts an endpoint whose credentials have a policy for my-bucket, as in Under.
func (b *Bucket) NewRole(p Policy) *Role {
	r := &Role{token: rand.Text(), assume: func() (credentials.Value, error) { return b.assume(p) }}
	server := httptest.NewServer(http.HandlerFunc(r.serve))
	b.t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

// Env returns the environment in which a broker without keys takes the role.
func (r *Role) Env() []string {
	return []string{
		"AWS_CONTAINER_CREDENTIALS_FULL_URI=" + r.url, "AWS_CONTAINER_AUTHORIZATION_TOKEN=" + r.token,
		"MINIO_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

func (r *Role) serve(w http.ResponseWriter, req *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case req.Header.Get("Authorization") != r.token:
		w.WriteHeader(http.StatusUnauthorized)
		return
	case r.down:
		http.Error(w, "no credentials today for "+r.token, http.StatusServiceUnavailable)
		return
	case r.expired == len(r.issued):
		keys, err := r.assume()
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		r.issued = append(r.issued, keys)
	}
	keys := r.issued[r.expired]
	_ = json.NewEncoder(w).Encode(map[string]string{ // The broker reports an answer that is cut short.
		"AccessKeyId": keys.AccessKeyID, "SecretAccessKey": keys.SecretAccessKey, "Token": keys.SessionToken,
		"Expiration": keys.Expiration.Format(time.RFC3339),
	})
}

// Expire ends all credentials so far.
func (r *Role) Expire() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.expired = len(r.issued)
}

// Expired reports whether a session token has been ended.
func (r *Role) Expired(token string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(r.issued[:r.expired], func(keys credentials.Value) bool { return keys.SessionToken == token })
}

// SetDown makes the endpoint fail, or work again.
func (r *Role) SetDown(down bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.down = down
}

// Secrets returns every key and token so far.
func (r *Role) Secrets() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	secrets := []string{r.token}
	for _, keys := range r.issued {
		secrets = append(secrets, keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken)
	}
	return secrets
}
