package store

import "context"

// ListPage lists some of the objects below dir whose names there begin with stem.
// The cursor is empty for the first page, and next is after the last.
func (b *Bucket) ListPage(ctx context.Context, dir, stem, cursor string) (page []Object, next string, err error) {
	if err := checkDir(dir); err != nil {
		return nil, "", err
	}
	return b.listPage(ctx, opList, dir+stem, cursor, b.pageSize)
}
