package console

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

// visit is a broker with a topic in both tiers, and a browser.
type visit struct {
	*harness.Broker
	browser *harness.Browser
	store   *storeproxy.Proxy
	ledger  *harness.Ledger
}

func TestInChromium(t *testing.T) {
	t.Parallel()
	bucket := harness.SharedMinIO(t).NewBucket(t, "minio")
	v := visit{browser: harness.StartBrowser(t), store: storeproxy.Start(t, bucket.Server.Addr)}
	v.Broker = harness.StartBroker(t, bucket.Settings(), quickGroups(), harness.Settings{"remote.storage.endpoint": v.store.URL})
	v.ledger = v.NewTopic("orders", 2, harness.SegmentPerBatch(), harness.Settings{"local.retention.bytes": "2500", "retention.ms": "86400000"})
	v.ledger.Produce(t, v.Client(), harness.Load{Batches: 10, Records: 1, Size: 1000})
	commit(t, v.Admin(), "audit", "orders", 2, 10)
	v.CreateTopic("payments", 1)

	// They share a browser, which fails only the test that started it.
	for _, check := range []func(*testing.T){v.barsShowThePlacesAndThePositions, v.itWorksByKeyboard, v.textCanBeReadInLightAndDark, v.usersTextStaysText} {
		check(t)
	}
}

func (v visit) barsShowThePlacesAndThePositions(t *testing.T) {
	awaitPage(t, v.browser, v.Broker, "/topics/orders", ".bar title",
		`^Bucket only: 0 to 6\. Both: 7 to 8\. Local only: 9 to 9\. Group A is at 2\.\n.* Group A is at 10\.$`)
	// Where the first bar's stretches and pin begin as they are drawn, in tenths of it.
	drawn := harness.Evaluate[[]int](v.browser, `[...document.querySelector(".bar").querySelectorAll(".bucket, .both, .local, .pin path")].map(part => {
		const bar = part.closest(".bar").getBoundingClientRect();
		return Math.round(10 * (part.getBoundingClientRect().left - bar.left) / bar.width);
	})`)
	if want := []int{0, 7, 9, 2}; !slices.Equal(drawn, want) {
		t.Errorf("the bar is drawn at %v, want %v", drawn, want)
	}
	harness.ExpectMatches(t, v.browser.Text(".tiles div, .legend li"), `(?m)^(Retention 1 day|Local retention 1 day or 2.5 KB|A audit lag 8)$`, 3)
}

func (v visit) itWorksByKeyboard(t *testing.T) {
	tabTo := func(selector string) {
		t.Helper()
		for range 30 {
			v.browser.Press(harness.Tab)
			if harness.Evaluate[string](v.browser, `getComputedStyle(document.activeElement).outlineStyle`) != "solid" {
				t.Errorf("the focus on %q does not show", v.browser.Text(":focus"))
			}
			if len(v.browser.Texts(selector+":focus")) > 0 {
				return
			}
		}
		t.Fatalf("Tab does not reach %s", selector)
	}
	enter := func(selector, want string) {
		t.Helper()
		v.browser.Press(harness.Enter)
		harness.Eventually(t, "Enter leads to "+want, func() error {
			if got := v.browser.Text(selector); got != want {
				return fmt.Errorf("%s is %q", selector, got)
			}
			return nil
		})
	}
	awaitPage(t, v.browser, v.Broker, "/topics?limit=2", "tbody th", "^__consumer_offsets\norders$")
	tabTo(".skip")
	enter(":target h1", "Topics")
	tabTo(".pager a")
	enter("tbody th", "payments")
	tabTo("#q")
	v.browser.Press(" ORD")
	enter("tbody th", "orders")
	tabTo("tbody a")
	enter("h1", "orders")
	tabTo(`header a[href="/tiering"]`)
	enter("h1", "Tiering")
}

// faintTexts lists the texts of a page whose contrast is under WCAG's 4.5. A canvas
// lays the backgrounds over each other, whatever their notation.
const faintTexts = `[...document.querySelectorAll("body *")]
	.filter(e => e.checkVisibility() && [...e.childNodes].some(n => n.nodeType === Node.TEXT_NODE && n.data.trim()))
	.filter(e => {
		const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
		/** @type {(colour: string) => number} */
		const paint = colour => {
			canvas.fillStyle = colour;
			canvas.fillRect(0, 0, 1, 1);
			const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map(c => c <= 10 ? c / 3294.6 : ((c / 255 + 0.055) / 1.055) ** 2.4);
			return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
		};
		/** @type {(e: Element | null) => number} */
		const behind = e => e ? (behind(e.parentElement), paint(getComputedStyle(e).backgroundColor)) : 0;
		const back = behind(e), front = paint(getComputedStyle(e).color);
		return Math.max(back / front, front / back) < 4.5;
	}).map(e => e.textContent)`

func (v visit) textCanBeReadInLightAndDark(t *testing.T) {
	backgrounds := map[string]bool{}
	for _, path := range harness.Size([]string{"/topics/orders"}, []string{"/", "/topics", "/topics/orders", "/tiering", "/groups", "/groups/audit"}) {
		v.browser.Open(v.Broker, path)
		for _, scheme := range []string{"dark", "light"} {
			v.browser.Prefer(scheme)
			backgrounds[harness.Evaluate[string](v.browser, `getComputedStyle(document.body).backgroundColor`)] = true
			if faint := harness.Evaluate[[]string](v.browser, faintTexts); len(faint) > 0 {
				t.Errorf("in %s, %s has too little contrast in %q", scheme, path, faint)
			}
		}
	}
	if len(backgrounds) != 2 {
		t.Errorf("the backgrounds are %v", backgrounds)
	}
}

func (v visit) usersTextStaysText(t *testing.T) {
	const markup = `"><script>alert(1)</script><img src=x>`
	expectNoMarkup := func() {
		t.Helper()
		if n := len(v.browser.Texts("script, main img")); n > 0 {
			t.Errorf("%s has %d elements of a user's", v.browser.Text("title"), n)
		}
	}
	shownAs := map[string]string{
		markup: markup, "..": "..", "a/../b?c#%2F": "a/../b?c#%2F", "\xff\u202e\n": `\xff\u202e\n`, "\xfe\u202e\n": `\xfe\u202e\n`,
		strings.Repeat("é", 16_000): strings.Repeat("é", 125) + "…",
	}
	for id := range shownAs {
		commit(t, v.Admin(), id, "payments", 0)
	}
	join(&v.Endpoint, markup, "payments", kgo.ClientID(markup+"\xff"))
	awaitPage(t, v.browser, v.Broker, "/groups?q=payments", "tbody tr", fmt.Sprintf(`^.* Stable .*(\n.* Empty .*){%d}$`, len(shownAs)-1))
	expectNoMarkup()
	names, links := v.browser.Texts("tbody a"), harness.Evaluate[[]string](v.browser, `[...document.querySelectorAll("tbody a")].map(a => a.pathname)`)
	for id, shown := range shownAs {
		i := slices.Index(names, shown)
		if i < 0 {
			t.Fatalf("%.50q is not among %q", id, names)
		}
		if v.browser.Open(v.Broker, links[i]); v.browser.Text("h1") != shown {
			t.Errorf("the link of %.50q leads to %q", id, v.browser.Text("h1"))
		}
		if expectNoMarkup(); id == markup && !slices.Contains(v.browser.Texts("td"), markup+`\xff`) {
			t.Errorf("the client id is not among %q", v.browser.Texts("td"))
		}
	}

	// The store words the error of an unreadable object.
	refusal := v.store.Inject(storeproxy.Fault{Refuse: storeproxy.Refusal{Status: 403, Code: "&lt;script&gt;alert(1)&lt;/script&gt;"}},
		storeproxy.Ops(storeproxy.Get), storeproxy.Key(`/0/\d+\.\S+\.log$`))
	consumer := v.Consumer("orders", harness.Offsets{0: 0})
	awaitPage(t, v.browser, v.Broker, "/tiering", "#unreadable tbody tr", `^orders 0 1 [a-z]+ .*/0/0{20}\.\S+\.log.*<script>alert\(1\)</script>`)
	expectNoMarkup()
	refusal.Lift()
	consumer.Close()
	v.Verify(v.ledger)
	v.Verify(v.ledger) // from the cache
	type tieringView struct {
		Unreadable list[struct{}]
		Brokers    []struct {
			Total struct {
				HitRate  *float64 `json:"cache_hit_rate"`
				Failures int      `json:"store_failures"`
			}
		}
	}
	awaitAPI(t, v.Broker, "/tiering", func(v tieringView) bool {
		total := v.Brokers[0].Total
		return v.Unreadable.Total == 0 && total.HitRate != nil && *total.HitRate > 0 && total.Failures > 0
	})
}
