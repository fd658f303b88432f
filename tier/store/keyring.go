package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"
)

const (
	// renewalLead is how long before their end credentials are renewed. Amazon has
	// an instance's next ones ready no earlier.
	renewalLead = 5 * time.Minute
	// searchPause is the least time between two searches, however many requests fail.
	searchPause = time.Second
)

var (
	errNoCredentials = errors.New("no credentials found")
	errNotRenewed    = errors.New("the credentials cannot be renewed")
	errSameKeys      = errors.New("there are no newer credentials")
)

// keyring holds the credentials with which either driver signs, and renews them.
//
// The SDKs' own caches will not do. MinIO's drops good credentials when their source
// is down; Amazon's hides that fault, and asks again only after a minute or more.
// Neither reads a file again.
type keyring struct {
	find   func(context.Context) (*keys, error)
	logger *slog.Logger
	pause  time.Duration

	life     context.Context // of the searches, which all requests share
	cancel   context.CancelFunc
	searches sync.WaitGroup

	mu              sync.Mutex
	held, previous  *keys         // nil until found
	renewAt, endsAt time.Time     // of held; both zero if it does not expire
	searching       chan struct{} // closed when the search ends; nil if there is none
	searched        time.Time     // when the last one ended
	fault           error         // why it brought nothing new
}

func newKeyring(find func(context.Context) (*keys, error), logger *slog.Logger) *keyring {
	k := &keyring{find: find, logger: logger, pause: searchPause}
	k.life, k.cancel = context.WithCancel(context.Background())
	return k
}

func (k *keyring) close() {
	k.mu.Lock()
	k.cancel()
	k.mu.Unlock()
	k.searches.Wait()
}

// current returns the latest keys, which are not nil once get has succeeded.
func (k *keyring) current() *keys {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.held
}

// source says where those are from, and is empty if there are none.
func (k *keyring) source() keySource {
	if held := k.current(); held != nil {
		return held.source
	}
	return ""
}

// get returns the keys for a request, and begins to renew them if that is due. Expired
// keys that cannot be renewed are still tried: Amazon honours them while their source
// is down, and the clock here may be wrong.
func (k *keyring) get(ctx context.Context) (*keys, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch now := time.Now(); {
	case k.held == nil, k.searched.Before(k.endsAt) && !now.Before(k.endsAt):
		if err := k.await(ctx); k.held == nil {
			return nil, permanent{err}
		}
	case !k.endsAt.IsZero() && !now.Before(k.renewAt):
		k.search()
	}
	return k.held, nil
}

// replace returns nil once there are other keys than those that the store has refused.
func (k *keyring) replace(ctx context.Context, refused *keys) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case k.held != refused:
		return nil
	case refused.source.fixed():
		return errSameKeys
	}
	// A search that is under way may have had its answer before the keys ran out.
	early := k.searching != nil
	err := k.await(ctx)
	if early && k.held == refused && errors.Is(err, errSameKeys) {
		err = k.await(ctx)
	}
	if k.held == refused {
		return err
	}
	return nil
}

// await releases mu until a search has ended, and returns its fault.
func (k *keyring) await(ctx context.Context) error {
	if err := k.life.Err(); err != nil {
		return err
	}
	done := k.search()
	k.mu.Unlock()
	select {
	case <-done:
	case <-ctx.Done():
	}
	k.mu.Lock()
	if err := ctx.Err(); err != nil {
		return err
	}
	return k.fault
}

// search begins a search unless one is under way. The caller holds mu.
func (k *keyring) search() <-chan struct{} {
	if k.searching != nil || k.life.Err() != nil {
		return k.searching
	}
	k.searching = make(chan struct{})
	rest := k.pause - time.Since(k.searched)
	k.searches.Go(func() {
		select {
		case <-time.After(rest):
			k.settle(k.find(k.life))
		case <-k.life.Done():
			k.settle(nil, k.life.Err())
		}
	})
	return k.searching
}

// settle ends a search.
func (k *keyring) settle(found *keys, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	close(k.searching)
	failing := errors.Is(k.fault, errNotRenewed)
	k.searching, k.searched, k.fault = nil, time.Now(), nil
	switch {
	case err != nil && k.held == nil:
		k.fault = fmt.Errorf("%w: %w", errNoCredentials, err)
		return
	case err != nil:
		k.fault = fmt.Errorf("%w: %w", errNotRenewed, conceal(err, k.held, k.previous))
		if !failing && k.life.Err() == nil {
			k.logger.Warn("keeping the store's old credentials and trying again", "error", k.fault)
		}
		return
	case k.held == nil || found.source != k.held.source:
		k.logger.Info("found the store's credentials", "source", string(found.source))
	case failing:
		k.logger.Info("the source of the store's credentials answers again", "source", string(found.source))
	}
	k.renewAt, k.endsAt = found.Expiration, found.Expiration
	if left := k.endsAt.Sub(k.searched); left > 0 {
		k.renewAt = k.endsAt.Add(-min(renewalLead, left/2))
	}
	if k.held != nil && found.same(k.held) {
		k.fault = errSameKeys
	} else {
		k.previous, k.held = k.held, found
	}
}

// known returns the keys that a request in flight may carry.
func (k *keyring) known() []*keys {
	k.mu.Lock()
	defer k.mu.Unlock()
	return []*keys{k.held, k.previous}
}
