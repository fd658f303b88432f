package web

import (
	"net/http"
	"net/http/pprof"
)

// routeProfiles leaves out pprof.Cmdline, since an --override may hold a secret.
// The handlers that take ?seconds= add those to the write timeout themselves.
func routeProfiles(mux *http.ServeMux) {
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("GET /debug/pprof/symbol", pprof.Symbol)
	mux.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
}
