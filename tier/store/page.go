package store

import (
	"context"
	"slices"
	"strings"
)

// ListPage lists some of the objects below dir whose names there begin with stem.
// The cursor is empty for the first page, and next is after the last.
func (b *Bucket) ListPage(ctx context.Context, dir, stem, cursor string) (page []Object, next string, err error) {
	if err := checkDir(dir); err != nil {
		return nil, "", err
	}
	prefix := dir + stem
	if b.transport == nil { // A directory can only be read whole.
		prefix = dir
	}
	page, next, err = b.listPage(ctx, opList, prefix, cursor, b.pageSize)
	return slices.DeleteFunc(page, func(o Object) bool { return !strings.HasPrefix(o.Key, dir+stem) }), next, err
}
