package cli

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestHealthSucceedsOnlyOnAnAnswerOf200(t *testing.T) {
	t.Parallel()
	mux := http.NewServeMux()
	mux.HandleFunc("/readyz", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("/starting", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "starting\x1b[2J"+strings.Repeat(".", 5000), http.StatusServiceUnavailable)
	})
	mux.Handle("/moved", http.RedirectHandler("/readyz", http.StatusFound))
	mux.HandleFunc("/silent", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	mux.HandleFunc("/rude", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	server := httptest.NewServer(mux)
	defer server.Close()
	addr := server.Listener.Addr().String()

	for _, c := range []struct {
		args []string
		code int
		says string
	}{
		{[]string{addr}, 0, "ok\n"},
		{[]string{" HTTP://" + addr + "/\r"}, 0, "ok\n"},
		{[]string{addr + "/starting"}, exitFailed, "503 Service Unavailable\nstarting\\x1b[2J"},
		{[]string{addr + "/moved"}, exitFailed, "302 Found"},
		{[]string{addr + "/rude"}, exitFailed, "http.listener"},
		{[]string{addr + "/silent", "--timeout", "1s"}, exitFailed, "no answer in 1 second"},
		{[]string{"PLAINTEXT://" + addr}, exitUsage, "neither the host:port"},
		{[]string{""}, exitUsage, "neither the host:port"},
		{[]string{"me:secret@" + addr}, exitUsage, "no login"},
		{[]string{addr, addr}, exitUsage, "unexpected argument"},
	} {
		var out strings.Builder
		code := run(t.Context(), append([]string{"health"}, c.args...), nil, &out, &out)
		if code != c.code || !strings.Contains(out.String(), c.says) || out.Len() > 2*healthAnswerBytes {
			t.Errorf("firn health %q: exit %d with %q, want %d with %q", c.args, code, &out, c.code, c.says)
		}
	}
}
