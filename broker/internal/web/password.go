package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/firn/firn/broker/internal/config"
)

// A gate asks for the password, by basic authentication.
type gate struct {
	// want is a digest, so that a comparison tells nothing of the length either.
	want    [sha256.Size]byte
	delay   time.Duration
	refused atomic.Int64
}

// newGate returns nil if there is no password.
func newGate(cfg config.HTTP) *gate {
	if cfg.Password == "" {
		return nil
	}
	return &gate{want: digest(cfg.Username, cfg.Password), delay: cfg.FailureDelay}
}

// digest is of one pair only, since a name has no colon.
func digest(name, password string) [sha256.Size]byte {
	return sha256.Sum256([]byte(name + ":" + password))
}

func (g *gate) before(next http.Handler) http.Handler {
	if g == nil {
		return next
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, password, offered := r.BasicAuth()
		if got := digest(name, password); subtle.ConstantTimeCompare(got[:], g.want[:]) == 1 {
			next.ServeHTTP(w, r)
			return
		}
		if offered { // A browser always asks without one first.
			g.refused.Add(1)
			select {
			case <-time.After(g.delay):
			case <-r.Context().Done():
			}
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="Firn", charset="UTF-8"`)
		http.Error(w, "this needs the broker's http.username and http.password", http.StatusUnauthorized)
	})
}
