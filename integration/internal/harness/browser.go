package harness

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
)

// Keys as WebDriver spells them.
const (
	Tab   = "\ue004"
	Enter = "\ue007"
)

// Browser is a headless Chromium, driven through ChromeDriver. It can reach nothing
// but loopback.
type Browser struct {
	t       T
	session string // its URL
}

// StartBrowser starts one with a window 1280 pixels wide, until the test ends.
func StartBrowser(t T) *Browser {
	t.Helper()
	chromium, addr, home := Tool(t, "chromium"), FreeAddr(t), t.TempDir()
	_, port, _ := net.SplitHostPort(addr)
	cmd := Command(Tool(t, "chromedriver"), "--port="+port)
	cmd.Env = append(cmd.Env, "HOME="+home)
	b := &Browser{t: t, session: "http://" + addr + "/session"}
	must(t, "start chromedriver", Spawn(t, cmd).awaitReady(func() bool {
		status, _, _ := httpGet("http://" + addr + "/status")
		return status == http.StatusOK
	}))

	args := []string{
		"--headless", "--window-size=1280,900", "--hide-scrollbars", "--disable-gpu", "--disable-quic", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--remote-debugging-pipe", // on which it ends with its driver
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // or it refuses to start
	}
	created := drive[struct{ SessionID string }](b, "", `{"capabilities": {"alwaysMatch": {
		"goog:chromeOptions": {"binary": %s, "args": %s}, "goog:loggingPrefs": {"browser": "ALL"}}}}`, toJSON(chromium), toJSON(args))
	b.session += "/" + created.SessionID
	t.Cleanup(func() {
		_, err := b.send(http.MethodDelete, "", "")
		must(t, "close the browser", err)
	})
	return b
}

func toJSON[V string | []string](value V) []byte {
	text, _ := json.Marshal(value) // Strings always encode.
	return text
}

func (b *Browser) send(method, path, body string) ([]byte, error) {
	req, err := http.NewRequest(method, b.session+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	resp, err := httpClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %.1000s", resp.Status, bytes.TrimSpace(answer))
	}
	return answer, err
}

// drive posts a command of the session, and returns its value.
func drive[V any](b *Browser, path, format string, args ...any) V {
	b.t.Helper()
	answer, err := b.send(http.MethodPost, path, fmt.Sprintf(format, args...))
	must(b.t, "have the browser do "+path, err)
	var result struct{ Value V }
	must(b.t, "decode the answer to "+path, json.Unmarshal(answer, &result))
	return result.Value
}

func devTools[V any](b *Browser, command, params string) V {
	b.t.Helper()
	return drive[V](b, "/goog/cdp/execute", `{"cmd": %q, "params": %s}`, command, params)
}

// Evaluate returns the value of a JavaScript expression in the browser's page.
func Evaluate[V any](b *Browser, expression string) V {
	b.t.Helper()
	return drive[V](b, "/execute/sync", `{"script": %s, "args": []}`, toJSON("return "+expression))
}

// Open loads a page of a broker's console. The test fails if the page tries to load
// anything from elsewhere, or the browser has any other complaint.
func (b *Browser) Open(broker *Broker, path string) {
	b.t.Helper()
	origin := "http://" + broker.HTTPAddr
	drive[struct{}](b, "/url", `{"url": %s}`, toJSON(origin+path))
	for _, url := range Evaluate[[]string](b, `performance.getEntriesByType("resource").map(entry => entry.name)`) {
		if !strings.HasPrefix(url, origin+"/") {
			b.t.Errorf("%s loads %s", path, url)
		}
	}
	for _, entry := range drive[[]struct{ Message string }](b, "/se/log", `{"type": "browser"}`) {
		b.t.Errorf("the browser says of %s: %s", path, entry.Message)
	}
}

// Texts returns the visible text of each element that a CSS selector matches, with
// every run of white space as one space.
func (b *Browser) Texts(selector string) []string {
	b.t.Helper()
	texts := Evaluate[[]string](b, fmt.Sprintf(`[...document.querySelectorAll(%s)].map(e => e.innerText ?? e.textContent)`, toJSON(selector)))
	for i, text := range texts {
		texts[i] = strings.Join(strings.Fields(text), " ")
	}
	return texts
}

// Text is Texts, a line each.
func (b *Browser) Text(selector string) string {
	b.t.Helper()
	return strings.Join(b.Texts(selector), "\n")
}

// Press presses a key for each character.
func (b *Browser) Press(keys string) {
	b.t.Helper()
	var actions []string
	for _, key := range keys {
		actions = append(actions, fmt.Sprintf(`{"type": "keyDown", "value": %s}, {"type": "keyUp", "value": %[1]s}`, toJSON(string(key))))
	}
	drive[struct{}](b, "/actions", `{"actions": [{"type": "key", "id": "keyboard", "actions": [%s]}]}`, strings.Join(actions, ","))
}

// Prefer has the browser ask for the light or the dark colour scheme.
func (b *Browser) Prefer(scheme string) {
	b.t.Helper()
	devTools[struct{}](b, "Emulation.setEmulatedMedia", fmt.Sprintf(`{"features": [{"name": "prefers-color-scheme", "value": %q}]}`, scheme))
}

// Screenshot returns the whole page as a PNG.
func (b *Browser) Screenshot() []byte {
	b.t.Helper()
	size := Evaluate[[2]int](b, `[document.body.scrollWidth, document.body.scrollHeight]`)
	params := fmt.Sprintf(`{"captureBeyondViewport": true, "clip": {"x": 0, "y": 0, "width": %d, "height": %d, "scale": 1}}`, size[0], size[1])
	return devTools[struct{ Data []byte }](b, "Page.captureScreenshot", params).Data
}
