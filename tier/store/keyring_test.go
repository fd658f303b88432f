package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

// mint numbers the keys that it issues, which last an hour. It takes mintTime to answer.
type mint struct {
	asked, issued atomic.Int64
	down          atomic.Bool
}

const mintTime = 100 * time.Millisecond

func (m *mint) find(ctx context.Context) (*keys, error) {
	m.asked.Add(1)
	select {
	case <-time.After(mintTime):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if m.down.Load() {
		return nil, errors.New("out of order")
	}
	return &keys{credentials.Value{AccessKeyID: fmt.Sprint(m.issued.Add(1)), Expiration: time.Now().Add(time.Hour)}, fromContainer}, nil
}

// withKeyring runs a test on a fake clock, with a keyring that has just got its first keys.
func withKeyring(t *testing.T, test func(t *testing.T, k *keyring, m *mint)) {
	synctest.Test(t, func(t *testing.T) {
		m := &mint{}
		k := newKeyring(m.find, slog.New(slog.DiscardHandler))
		defer k.close()
		wantKeys(t, k, "1", mintTime)
		test(t, k, m)
	})
}

func wantKeys(t *testing.T, k *keyring, id string, after time.Duration) {
	t.Helper()
	began := time.Now()
	got, err := k.get(t.Context())
	must(t, err)
	if got.AccessKeyID != id || time.Since(began) != after {
		t.Fatalf("got the keys %s after %v, want %s after %v", got.AccessKeyID, time.Since(began), id, after)
	}
}

func TestKeysAreRenewedEarlyAndNoRequestWaits(t *testing.T) {
	withKeyring(t, func(t *testing.T, k *keyring, _ *mint) {
		time.Sleep(time.Hour - renewalLead - time.Second)
		wantKeys(t, k, "1", 0)
		time.Sleep(time.Second)
		wantKeys(t, k, "1", 0)
		time.Sleep(2 * mintTime)
		wantKeys(t, k, "2", 0)
	})
}

func TestKeysThatExpiredUnusedAreNotSent(t *testing.T) {
	withKeyring(t, func(t *testing.T, k *keyring, _ *mint) {
		time.Sleep(time.Hour)
		wantKeys(t, k, "2", mintTime)
	})
}

func TestOldKeysServeWhileTheirSourceIsDown(t *testing.T) {
	withKeyring(t, func(t *testing.T, k *keyring, m *mint) {
		m.down.Store(true)
		time.Sleep(time.Hour - time.Minute)
		for range 100 {
			wantKeys(t, k, "1", 0)
			time.Sleep(searchPause / 10)
		}
		if asked := m.asked.Load() - 1; asked < 5 || asked > 10 {
			t.Fatalf("the source was asked %d times in ten pauses", asked)
		}
		time.Sleep(time.Minute)
		wantKeys(t, k, "1", mintTime)
		wantKeys(t, k, "1", 0)
		m.down.Store(false)
		time.Sleep(searchPause + 2*mintTime)
		wantKeys(t, k, "2", 0)
	})
}

func TestRefusedRequestsShareOneSearch(t *testing.T) {
	withKeyring(t, func(t *testing.T, k *keyring, m *mint) {
		refused := k.current()
		var requests sync.WaitGroup
		for i := range 20 {
			requests.Go(func() {
				time.Sleep(time.Duration(i) * mintTime)
				if err := k.replace(t.Context(), refused); err != nil {
					t.Error(err)
				}
			})
		}
		requests.Wait()
		if asked := m.asked.Load(); asked != 2 {
			t.Fatalf("the source was asked %d times", asked)
		}
	})
}

func TestASearchFromBeforeARefusalIsNotTheLastWord(t *testing.T) {
	withKeyring(t, func(t *testing.T, k *keyring, m *mint) {
		time.Sleep(time.Hour - renewalLead)
		m.issued.Store(0) // The renewal that now begins brings the same keys again.
		wantKeys(t, k, "1", 0)
		must(t, k.replace(t.Context(), k.current()))
		wantKeys(t, k, "2", 0)
	})
}

func TestWaitForKeysEndsWithItsContextOrTheKeyring(t *testing.T) {
	withKeyring(t, func(t *testing.T, k *keyring, _ *mint) {
		ctx, cancel := context.WithTimeout(t.Context(), mintTime)
		defer cancel()
		wantError(t, k.replace(ctx, k.current()), "deadline exceeded")
		time.AfterFunc(mintTime, k.close)
		wantError(t, k.replace(t.Context(), k.current()), "canceled")
		wantError(t, k.replace(t.Context(), k.current()), "canceled")
	})
}

func TestWaitForKeysIsNoStall(t *testing.T) {
	onFakeClock(t, func(t *testing.T, b *Bucket, _ *fakeStore) {
		find := b.keyring.find
		b.keyring.find = func(ctx context.Context) (*keys, error) {
			time.Sleep(2 * b.cfg.StallTimeout)
			return find(ctx)
		}
		put(t, b, "a/x", noise(10))
		wantCount(t, b, opPut, resultStalled, 0)
	})
}
