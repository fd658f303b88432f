package server

import (
	"encoding/binary"
	"io"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/firn/firn/broker/internal/auth"
	"github.com/firn/firn/broker/internal/auth/sasl"
	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/broker/internal/limit"
)

const (
	loginTimeout = 5 * time.Second
	failureDelay = 100 * time.Millisecond
	sessionLife  = time.Minute
)

// secured returns a listener with PLAIN, on which a user's password is its name.
func (f *fixture) secured() listener {
	return f.guarded(config.Listener{
		SASL:      &sasl.Config{Mechanisms: []string{sasl.Plain}, Users: map[string]string{"admin": "admin", "reader": "reader"}},
		MaxReauth: map[string]time.Duration{sasl.Plain: sessionLife},
	})
}

func (f *fixture) guarded(l config.Listener) listener {
	l.LoginTimeout, l.FailureDelay, l.MaxLoginBytes = loginTimeout, failureDelay, 4<<10
	g, err := newGuard(f.t.Context(), l, nil, slog.New(slog.DiscardHandler))
	if err != nil {
		f.t.Fatal(err)
	}
	return listener{name: "SECURE", guard: g}
}

func handshakeFrame(version int16) []byte {
	return frame(1, &kmsg.SASLHandshakeRequest{Version: version, Mechanism: sasl.Plain})
}

func tokenFrame(user, password string) []byte {
	return frame(2, &kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: []byte("\x00" + user + "\x00" + password)})
}

// try returns the error code that a login ends with.
func (c *client) try(user, password string) int16 {
	c.t.Helper()
	c.send(handshakeFrame(1))
	if code := binary.BigEndian.Uint16(c.expect(1)); code != 0 {
		return int16(code)
	}
	c.send(tokenFrame(user, password))
	return int16(binary.BigEndian.Uint16(c.expect(2)))
}

func (c *client) logIn(user string) *client {
	c.t.Helper()
	if code := c.try(user, user); code != 0 {
		c.t.Fatalf("the login of %s ends with error %d", user, code)
	}
	return c
}

func TestALoginHasOneDeadlineHoweverItTrickles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		l := f.secured()
		done, slow, began := f.connectTo(l).logIn("reader"), f.connectTo(l), time.Now()
		for _, b := range handshakeFrame(1)[:4] {
			time.Sleep(time.Second)
			slow.send([]byte{b})
		}
		if slow.expectClosed(); time.Since(began) != loginTimeout {
			t.Errorf("it was closed after %v", time.Since(began))
		}
		f.expectRefusals(limit.LoginTimeout, 1)

		// A later login has the same.
		done.ping().send(handshakeFrame(1))
		done.expect(1)
		done.expectClosed()
		f.expectRefusals(limit.LoginTimeout, 2)
	})
}

func TestAFailureIsAnsweredAfterTheDelayAndNothingBehindItIsServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		l := f.secured()
		c, began := f.connectTo(l), time.Now()
		c.send(slices.Concat(handshakeFrame(1), tokenFrame("reader", "guess"), tokenFrame("reader", "reader"), produceFrame(3, "ready", nil)))
		c.expect(1)
		if c.expect(2); time.Since(began) != failureDelay {
			t.Errorf("it was answered after %v", time.Since(began))
		}
		c.expectClosed()
		f.connectTo(l).logIn("reader")
		want := []LoginStats{{Mechanism: noMechanism}, {Mechanism: sasl.Plain, Succeeded: 1, Failed: 1}}
		if got := l.guard.stats().Logins; !slices.Equal(got, want) || f.produces.Load() != 0 {
			t.Errorf("%d requests were served, and the logins are %+v", f.produces.Load(), got)
		}
	})
}

func TestASessionEndsUnlessItIsRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		l := f.secured()
		lapsed, renewed, late := f.connectTo(l).logIn("reader"), f.connectTo(l).logIn("reader"), f.connectTo(l).logIn("reader")
		time.Sleep(sessionLife - time.Second)
		lapsed.ping()
		if code := renewed.logIn("reader").try("reader", "reader"); code != illegalState {
			t.Errorf("a second renewal within a second ends with error %d", code)
		}
		time.Sleep(time.Second)
		served := f.produces.Load()
		lapsed.send(produceFrame(1, "ready", nil))
		if lapsed.expectClosed(); f.produces.Load() != served || f.Stats().Dropped["expired"] != 1 {
			t.Errorf("a request of an ended session was served, or not counted: %v", f.Stats().Dropped)
		}
		renewed.ping()
		late.logIn("reader").ping()
	})
}

func TestThoseThatDoNotLogInMakeWayOnlyForEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.door.capacity = 3
		l := f.secured()
		l.protected = true
		f.Limit(t.Context(), config.Connections{Max: 2, PerIP: 100})
		resting := []*client{f.connectTo(l).logIn("reader"), f.connect().ping()}
		time.Sleep(2 * leastQuiet)

		room, began := f.door.lobbySize+1, time.Now()
		for range 4 * room {
			if f.connectTo(l); f.Stats().LoggingIn > int64(room) {
				t.Fatalf("%d are logging in", f.Stats().LoggingIn)
			}
		}
		if took := time.Since(began); took != 3*porchGrace {
			t.Errorf("four times as many as there is room for came in within %v", took)
		}
		f.expectRefusals(limit.PendingLogins, int64(3*room))
		for _, c := range resting {
			c.ping()
		}

		// The descriptor that they have borrowed goes back to one that needs no login.
		f.Limit(t.Context(), config.Connections{Max: 3, PerIP: 100})
		f.connect().ping()
		f.expectRefusals(limit.PendingLogins, int64(3*room+1))
		f.connectTo(l).logIn("reader").ping()
	})
}

func TestAnAddressAtItsLimitCannotEvenTryALogin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.Limit(t.Context(), config.Connections{Max: 10, PerIP: 1})
		l := f.secured()
		first, second := f.connectTo(l), f.connectTo(l)
		first.logIn("reader").ping()
		second.logIn("reader").expectClosed()
		f.connectTo(l).expectClosed()
		f.expectRefusals(limit.ConnectionsPerIP, 2)
	})
}

func TestOnlyAPrincipalThatMayBeABrokerIsTakenForOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.mayBeBroker = func(p auth.Principal, _ string) bool { return p == "User:admin" }
		f.Limit(t.Context(), config.Connections{Max: 1, PerIP: 100})
		l, versions := f.secured(), brokersFrame(1, new(kmsg.ApiVersionsRequest))
		l.brokers = true
		resting := f.connect().ping()

		stranger, reader := f.connectTo(l), f.connectTo(l).logIn("reader")
		stranger.send(versions)
		stranger.expect(1)
		reader.send(versions)
		reader.expectClosed()
		resting.ping()

		admin := f.connectTo(l).logIn("admin")
		admin.send(versions)
		admin.expect(1)
		resting.expectClosed()
	})
}

// Whatever a client sends, nothing but ApiVersions is handled unless a login has succeeded.
func FuzzLogin(f *testing.F) {
	work := produceFrame(3, "ready", nil)
	f.Add(slices.Concat(frame(1, new(kmsg.ApiVersionsRequest)), handshakeFrame(1), tokenFrame("reader", "reader"), work))
	f.Add(slices.Concat(handshakeFrame(0), []byte("\x00\x00\x00\x0d\x00reader\x00guess"), work))
	f.Add(slices.Concat(handshakeFrame(1), work))
	f.Add(work)
	f.Add([]byte("\x00\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t)
			l := f.secured()
			c := f.connectTo(l)
			c.send(stream)
			_ = c.SetReadDeadline(time.Now().Add(2 * loginTimeout))
			_, err := io.Copy(io.Discard, c)
			if l.guard.counters(sasl.Plain).succeeded.Load() > 0 {
				return
			}
			if handled := f.produces.Load() + f.others.Load() + f.polling.Load(); err != nil || handled > 0 || c.served.in.windowed.Load() {
				t.Errorf("without a login %d requests were handled, and the connection ends with %v", handled, err)
			}
		})
	})
}
