package cache

import (
	"context"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/firn/firn/tier/store"
)

// fakeStore serves objects from memory, as slowly and as badly as a test orders.
type fakeStore struct {
	store.Store // The cache only gets.

	latency time.Duration // of each request
	rate    int64         // bytes a second on each connection; 0 is unlimited
	// objects lie in pieces, so that a gigabyte of like batches takes little memory.
	objects map[string][][]byte

	mu    sync.Mutex
	fault storeFault
	gets  []*get
	open  int
}

// storeFault runs before each answer. It may block, fail, or change the body.
type storeFault func(ctx context.Context, g *get) error

// get is one request, and then its answer.
type get struct {
	key            string
	offset, length int64
	began, ended   time.Time

	store *fakeStore
	ctx   context.Context
	body  net.Buffers
}

func (g *get) isBlocks() bool { return strings.HasSuffix(g.key, ".log") }

func (s *fakeStore) inject(f storeFault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = f
}

func (s *fakeStore) object(key string) [][]byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.objects[key]
}

func (s *fakeStore) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	g := &get{key: key, offset: offset, length: length, began: time.Now(), store: s, ctx: ctx}
	s.mu.Lock()
	s.gets, s.open = append(s.gets, g), s.open+1
	fault := s.fault
	s.mu.Unlock()

	g.body = cutRange(s.object(key), offset, length)
	err := pause(ctx, s.latency)
	if err == nil && s.object(key) == nil {
		err = store.ErrNotFound
	}
	if err == nil && fault != nil {
		err = fault(ctx, g)
	}
	if err != nil {
		_ = g.Close()
		return nil, err
	}
	return g, nil
}

func cutRange(pieces [][]byte, offset, length int64) (cut [][]byte) {
	for _, piece := range pieces {
		skip := min(offset, int64(len(piece)))
		piece, offset = piece[skip:], offset-skip
		if length >= 0 {
			piece = piece[:min(length, int64(len(piece)))]
			length -= int64(len(piece))
		}
		if len(piece) > 0 {
			cut = append(cut, piece)
		}
	}
	return cut
}

func (g *get) Read(p []byte) (int, error) {
	n, err := g.body.Read(p)
	if rate := g.store.rate; rate > 0 {
		if err := pause(g.ctx, time.Duration(int64(n)*int64(time.Second)/rate)); err != nil {
			return 0, err
		}
	}
	return n, err
}

func (g *get) Close() error {
	g.store.mu.Lock()
	defer g.store.mu.Unlock()
	g.ended = time.Now()
	g.store.open--
	return nil
}

// pause passes simulated time.
func pause(ctx context.Context, d time.Duration) error {
	if d == 0 {
		return ctx.Err()
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// requests returns the GETs so far, in order.
func (s *fakeStore) requests() []get {
	s.mu.Lock()
	defer s.mu.Unlock()
	gets := make([]get, len(s.gets))
	for i, g := range s.gets {
		gets[i] = get{key: g.key, offset: g.offset, length: g.length, began: g.began, ended: g.ended}
	}
	return gets
}

func (s *fakeStore) blockRequests() []get {
	return slices.DeleteFunc(s.requests(), func(g get) bool { return !g.isBlocks() })
}

func (s *fakeStore) running() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open
}

func stall(ctx context.Context, _ *get) error {
	<-ctx.Done()
	return ctx.Err()
}

func flipBit(_ context.Context, g *get) error {
	data := slices.Concat(g.body...)
	data[len(data)/2] ^= 1
	g.body = net.Buffers{data}
	return nil
}

func cutShort(_ context.Context, g *get) error {
	data := slices.Concat(g.body...)
	g.body = net.Buffers{data[:len(data)-1]}
	return nil
}
