package quota

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"github.com/firn/firn/broker/internal/meta"
	"github.com/firn/firn/broker/internal/meta/metatest"
)

var (
	defaults = Config{Windows: 11, Window: time.Second}
	billing  = Client{User: "billing", ID: "nightly"}

	each    = meta.QuotaName{Default: true}
	ownUser = meta.QuotaName{Name: billing.User}
	ownID   = meta.QuotaName{Name: billing.ID}
)

type rig struct {
	*Quotas
	t     *testing.T
	store *metatest.Store
}

// run calls test in a bubble of fake time.
func run(t *testing.T, test func(*testing.T, rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		store := metatest.New()
		test(t, rig{New(defaults, func() *meta.Image { return store.Image }), t, store})
	})
}

// set removes the quota if rate is 0.
func (r rig) set(e meta.Entity, k Kind, rate float64) {
	r.t.Helper()
	change := meta.QuotaChange{Entity: e, Set: meta.Quota{k.Key(): rate}}
	if rate == 0 {
		change = meta.QuotaChange{Entity: e, Remove: []string{k.Key()}}
	}
	c, err := r.store.Image.AlterQuotas([]meta.QuotaChange{change})
	if err != nil || !r.store.Commit(c) {
		r.t.Fatalf("set %+v: %v", change, err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func TestTheMostSpecificQuotaBindsAndSaysWhoSharesIt(t *testing.T) {
	// Kafka's documentation has them in this order.
	order := []struct {
		meta.Entity
		acrossIDs, acrossUsers bool
	}{
		{Entity: meta.Entity{User: ownUser, ClientID: ownID}},
		{Entity: meta.Entity{User: ownUser, ClientID: each}},
		{Entity: meta.Entity{User: ownUser}, acrossIDs: true},
		{Entity: meta.Entity{User: each, ClientID: ownID}},
		{Entity: meta.Entity{User: each, ClientID: each}},
		{Entity: meta.Entity{User: each}, acrossIDs: true},
		{Entity: meta.Entity{ClientID: ownID}, acrossUsers: true},
		{Entity: meta.Entity{ClientID: each}, acrossUsers: true},
	}
	run(t, func(t *testing.T, r rig) {
		for i, level := range slices.Backward(order) {
			rate := float64(1000 + i)
			r.set(level.Entity, Produce, rate)
			own, _ := r.current().find(Produce, billing)
			equal(t, "the rate", own.rate, rate)
		}
		for _, level := range order {
			shares := func(other Client) bool {
				own, _ := r.current().find(Produce, billing)
				its, _ := r.current().find(Produce, other)
				return own.holder == its.holder
			}
			equal(t, fmt.Sprintf("%+v is shared with another id", level), shares(Client{billing.User, "hourly"}), level.acrossIDs)
			equal(t, fmt.Sprintf("%+v is shared with another user", level), shares(Client{"reader", billing.ID}), level.acrossUsers)
			r.set(level.Entity, Produce, 0)
		}
	})
}

func TestEachKindHasItsOwnPrecedence(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		r.set(meta.Entity{User: ownUser, ClientID: ownID}, Fetch, 5000)
		r.set(meta.Entity{ClientID: each}, Produce, 1000)
		equal(t, "the pause", r.Produced(billing, 11_000), time.Second)
		equal(t, "the grant", r.Admit(billing), Grant{MaxBytes: 50_000})
	})
}

func TestAnEmptyClientIDEscapesNoDefault(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		nameless := Client{User: billing.User}
		r.set(meta.Entity{ClientID: each}, Produce, 1000)
		equal(t, "the pause", r.Produced(nameless, 11_000), time.Second)
		r.set(meta.Entity{User: ownUser}, Produce, 1e9)
		r.set(meta.Entity{User: ownUser, ClientID: each}, Produce, 100)
		equal(t, "the pause under the user's default", r.Produced(nameless, 1200), 2*time.Second)
	})
}

func TestAProducerPausesForWhatItSentBeyondItsBurst(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		user := meta.Entity{User: ownUser}
		r.set(user, Produce, 1000)
		equal(t, "within ten seconds' worth", r.Produced(billing, 10_000), 0)
		equal(t, "beyond it", r.Produced(billing, 2500), 2500*time.Millisecond)
		time.Sleep(time.Second)
		equal(t, "a second later", r.Produced(billing, 500), 2*time.Second)
		r.set(user, Produce, 3000)
		equal(t, "at a higher rate, rounded up", r.Produced(billing, 0), 667*time.Millisecond)
		equal(t, "the counters", r.Stats()[Produce], KindStats{Key: "producer_byte_rate", Accounts: 1, Throttles: 3, Seconds: 5.167})

		time.Sleep(time.Hour)
		equal(t, "after a rest", r.Produced(billing, 33_000), time.Second)
		r.set(user, Produce, 0)
		equal(t, "without the quota", r.Produced(billing, 1<<30), 0)
		equal(t, "accounts", r.Stats()[Produce].Accounts, 0)
	})
}

func TestDebtsAndPausesAreBounded(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		r.set(meta.Entity{User: each}, Produce, 1)
		equal(t, "the longest pause", r.Produced(billing, math.MaxInt32), maxThrottle)
		equal(t, "what the next request hears of it", r.Produced(billing, 0), maxDebt)

		for _, k := range []Kind{Produce, Fetch, ColdRead} {
			r.set(meta.Entity{ClientID: each}, k, math.MaxInt64)
		}
		r.set(meta.Entity{User: each}, Produce, 0)
		equal(t, "the pause at the highest rate", r.Produced(billing, math.MaxInt32), 0)
		equal(t, "the grant at the highest rate", r.Admit(billing).MaxBytes, math.MaxInt32)
	})
}

func TestEverySettingOfTheWindowsLeavesABurst(t *testing.T) {
	equal(t, "one window", Config{1, time.Second}.burst(), time.Second)
	equal(t, "the largest is at least a year", Config{math.MaxInt32, math.MaxInt32 * time.Second}.burst() > 365*24*time.Hour, true)
}

func TestProducersThatPauseKeepToTheirSharedRate(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		rate := rapid.Float64Range(1e5, 1e7).Draw(rt, "rate")
		sizes := rapid.SliceOfN(rapid.IntRange(100_000, 1e6), 1, 8).Draw(rt, "each producer's requests")
		var b balance
		began := time.Now()
		ready, sent, inFlight := slices.Repeat([]time.Time{began}, len(sizes)), 0.0, 0.0
		for _, size := range sizes {
			inFlight += float64(size)
		}
		for range 2000 {
			now := slices.MinFunc(ready, time.Time.Compare)
			i := slices.Index(ready, now)
			earned := rate * (now.Sub(began) + defaults.burst()).Seconds()
			if sent > earned+inFlight || now != began && sent < earned-1 {
				rt.Fatalf("%.0f bytes were sent when %.0f were earned", sent, earned)
			}
			ready[i], sent = now.Add(b.charge(float64(sizes[i]), rate, defaults.burst(), now)), sent+float64(sizes[i])
		}
	})
}

func TestAConsumerInDebtGetsNothingAndIsNotChargedForThat(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		r.set(meta.Entity{ClientID: ownID}, Fetch, 1000)
		equal(t, "the first grant", r.Admit(billing), Grant{MaxBytes: 10_000})
		r.Fetched(billing, 9900)
		equal(t, "the least grant", r.Admit(billing), Grant{MaxBytes: 1000})
		r.Fetched(billing, 30_100) // one batch, far over all that can be saved up
		for range 100 {
			if g := r.Admit(billing); g.Throttle < 30*time.Second || g.Throttle > 30*time.Second+lottery || g.MaxBytes != 0 {
				t.Fatalf("got %+v", g)
			}
		}
		time.Sleep(30 * time.Second)
		equal(t, "the grant after the pause", r.Admit(billing), Grant{MaxBytes: 1000})
	})
}

func TestConsumersThatShareAQuotaAllGetOnHoweverFarAway(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		const rate, span = 1e6, 20 * time.Minute
		r.set(meta.Entity{User: ownUser}, Fetch, rate)
		got, began := make([]float64, 4), time.Now()
		var all sync.WaitGroup
		for i := range got {
			all.Go(func() {
				for time.Since(began) < span {
					time.Sleep(time.Duration(1+3*i) * time.Millisecond)
					g := r.Admit(billing)
					r.Fetched(billing, g.MaxBytes)
					got[i] += float64(g.MaxBytes) / (rate * span.Seconds())
					time.Sleep(g.Throttle)
				}
			})
		}
		all.Wait()
		if sum := got[0] + got[1] + got[2] + got[3]; sum < 1 || sum > 1.02 || slices.Min(got) < 0.1 {
			t.Errorf("their shares of the quota are %.3f", got)
		}
	})
}

func TestThoseWhoShareAColdQuotaShareAnAllowance(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		r.set(meta.Entity{User: each}, ColdRead, 1000)
		g := r.Admit(billing)
		if g.Downloads == nil || g.MaxBytes != 0 || r.Admit(Client{"reader", billing.ID}).Downloads == g.Downloads {
			t.Fatalf("got %+v, or another user got the same", g)
		}
		r.set(meta.Entity{User: each}, ColdRead, 2000)
		equal(t, "its other client's grant, after a change", r.Admit(Client{billing.User, "hourly"}), g)
	})
}

func TestAccountsAreBoundedAndAnActiveOneOutlastsAFlood(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		r.set(meta.Entity{ClientID: each}, Produce, 1000)
		r.Produced(billing, 20_000)
		for i := range 5 * generation {
			equal(t, "a newcomer's pause", r.Produced(Client{ID: fmt.Sprint(i)}, 1), 0)
			if i%(generation/2) == 0 {
				equal(t, "the debtor's pause", r.Produced(billing, 0), 10*time.Second)
			}
		}
		if n := r.Stats()[Produce].Accounts; n > 2*generation {
			t.Errorf("there are %d accounts", n)
		}
		for range 2 {
			time.Sleep(r.produce.life)
			r.Produced(billing, 0)
		}
		equal(t, "accounts once the flood is over", r.Stats()[Produce].Accounts, 1)
	})
}

func TestAClientWithNoQuotaTakesNoLockAndNobodyAllocates(t *testing.T) {
	run(t, func(t *testing.T, r rig) {
		use := func(q *Quotas, c Client) float64 {
			return testing.AllocsPerRun(10, func() { q.Produced(c, 1); q.Admit(c); q.Fetched(c, 1) })
		}
		equal(t, "allocations with no Quotas", use(nil, billing), 0)
		equal(t, "allocations with none set", use(r.Quotas, billing), 0)
		for k := range kinds {
			r.set(meta.Entity{User: ownUser}, k, 1e6)
		}
		equal(t, "allocations under all three", use(r.Quotas, billing), 0)

		for _, lock := range []*sync.Mutex{&r.loading, &r.produce.mu, &r.fetch.mu, &r.cold.mu} {
			lock.Lock()
			defer lock.Unlock()
		}
		equal(t, "allocations of another user", use(r.Quotas, Client{User: "reader"}), 0)
	})
}

func TestOnlyRatesThatAreEnforcedCanBeSet(t *testing.T) {
	for _, key := range Keys() {
		for value, good := range map[float64]bool{1: true, math.MaxInt64: true, 0: false, -1: false, 1.5: false, 1e19: false, math.NaN(): false, math.Inf(1): false} {
			if err := Check(key, value); (err == nil) != good || !good && !errors.Is(err, kerr.InvalidRequest) {
				t.Errorf("%s=%v: %v", key, value, err)
			}
		}
	}
	for key, want := range map[string]string{"request_percentage": "does not enforce", "producer_rate": "no quota"} {
		if err := Check(key, 1); !errors.Is(err, kerr.InvalidRequest) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", key, err)
		}
	}
}
