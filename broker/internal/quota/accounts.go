package quota

import (
	"sync"
	"time"
)

// generation is half of the most accounts that one Kind keeps.
const generation = 1 << 15

// accounts holds an account of type A for each holder that has been active lately. One that is
// not used for a whole generation is forgotten, and a generation ends when it is full or old.
//
// Forgetting forgives. That gives nothing to a client that can make accounts at will: each
// new id brings it a new quota anyway. To turn newcomers away would punish others for it.
type accounts[A any] struct {
	life time.Duration // of a generation that does not fill

	mu         sync.Mutex
	young, old map[holder]*A
	born       time.Time // when young began
}

// use calls f, under the lock, with h's account and the time.
func (a *accounts[A]) use(h holder, f func(account *A, now time.Time)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now := time.Now()
	if a.young == nil || len(a.young) >= generation || now.Sub(a.born) >= a.life {
		a.young, a.old, a.born = map[holder]*A{}, a.young, now
	}
	account := a.young[h]
	if account == nil {
		if account = a.old[h]; account == nil {
			account = new(A)
		}
		delete(a.old, h)
		a.young[h] = account
	}
	f(account, now)
}

func (a *accounts[A]) len() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.young) + len(a.old)
}

func (a *accounts[A]) clear() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.young, a.old = nil, nil
}
