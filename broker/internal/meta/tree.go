package meta

import "math/rand/v2"

// ordered is the key of a tree.
type ordered[K any] interface{ compare(K) int }

// A tree is an immutable sorted map, and nil is the empty one. A change copies
// the path to one entry and shares the rest. It is a treap: in order of key from
// left to right and of random rank from top to bottom, which keeps it shallow.
type tree[K ordered[K], V any] struct {
	key         K
	value       V
	rank        uint32
	left, right *tree[K, V]
}

func (t *tree[K, V]) get(key K) (value V, found bool) {
	for t != nil {
		switch order := key.compare(t.key); {
		case order < 0:
			t = t.left
		case order > 0:
			t = t.right
		default:
			return t.value, true
		}
	}
	return value, false
}

// walk yields the entries in order, and reports whether it got to the end.
func (t *tree[K, V]) walk(yield func(K, V) bool) bool {
	return t == nil || t.left.walk(yield) && yield(t.key, t.value) && t.right.walk(yield)
}

// walkFrom is walk over the keys from first on.
func (t *tree[K, V]) walkFrom(first K, yield func(K, V) bool) bool {
	for t != nil && t.key.compare(first) < 0 {
		t = t.right
	}
	return t == nil || t.left.walkFrom(first, yield) && yield(t.key, t.value) && t.right.walk(yield)
}

func (t *tree[K, V]) with(key K, value V) *tree[K, V] {
	below, _, above := t.split(key)
	return below.join(&tree[K, V]{key: key, value: value, rank: rand.Uint32()}).join(above)
}

func (t *tree[K, V]) without(key K) *tree[K, V] {
	below, _, above := t.split(key)
	return below.join(above)
}

// split returns the entries on either side of key, and whether key has one.
func (t *tree[K, V]) split(key K) (below *tree[K, V], found bool, above *tree[K, V]) {
	if t == nil {
		return nil, false, nil
	}
	switch order := key.compare(t.key); {
	case order < 0:
		below, found, above = t.left.split(key)
		return below, found, t.over(above, t.right)
	case order > 0:
		below, found, above = t.right.split(key)
		return t.over(t.left, below), found, above
	}
	return t.left, true, t.right
}

// join adds a tree whose keys are all above t's.
func (t *tree[K, V]) join(above *tree[K, V]) *tree[K, V] {
	switch {
	case t == nil:
		return above
	case above == nil:
		return t
	case t.rank > above.rank:
		return t.over(t.left, t.right.join(above))
	}
	return above.over(t.join(above.left), above.right)
}

// over returns t's own entry above these two subtrees.
func (t *tree[K, V]) over(left, right *tree[K, V]) *tree[K, V] {
	if left == t.left && right == t.right {
		return t
	}
	return &tree[K, V]{key: t.key, value: t.value, rank: t.rank, left: left, right: right}
}

// since yields, in order, the keys that only t has (true) or only last has (false).
// It steps over the subtrees that the two share.
func (t *tree[K, V]) since(last *tree[K, V], yield func(K, bool) bool) bool {
	switch t {
	case last:
		return true
	case nil:
		return last.walk(func(key K, _ V) bool { return yield(key, false) })
	}
	below, found, above := last.split(t.key)
	return t.left.since(below, yield) && (found || yield(t.key, true)) && t.right.since(above, yield)
}
