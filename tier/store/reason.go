package store

import (
	"errors"
	"net"
	"net/http"
)

// Reason sorts the error of a store call into one of a few words, which suit a
// metric's label: missing, stalled, throttled, denied, unreachable or error.
func Reason(err error) string {
	r, refused := errors.AsType[*refusal](err)
	_, network := errors.AsType[*net.OpError](err)
	switch result := resultOf(err); {
	case errors.Is(err, ErrNotFound):
		return "missing"
	case result == resultStalled, result == resultThrottled:
		return string(result)
	case errors.Is(err, errNoCredentials), refused && (r.ofKeys() || r.Status == http.StatusUnauthorized || r.Status == http.StatusForbidden):
		return "denied"
	case network:
		return "unreachable"
	default:
		return string(resultError)
	}
}
