package console

import (
	"net/netip"
	"net/url"
	"strings"
)

// rebound reports whether a request came to a loopback listener under a name that
// anyone's DNS could point there, which is how a foreign page would read the console.
// Any other listener is known by names that the broker cannot guess.
func rebound(listener, host string) bool {
	if bound, err := netip.ParseAddrPort(listener); err != nil || !bound.Addr().IsLoopback() {
		return false
	}
	name := strings.ToLower((&url.URL{Host: host}).Hostname())
	_, err := netip.ParseAddr(name)
	return err != nil && name != "localhost" && !strings.HasSuffix(name, ".localhost")
}
