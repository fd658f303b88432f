package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/minio/minio-go/v7"
)

// ErrCrowded is the answer of [Bucket.Folders] for a prefix with more than a page of names.
var ErrCrowded = errors.New("too many names to search")

// Folders returns, in order, what precedes the first slash in the keys that have one.
// It costs one request, however much lies in them.
func (b *Bucket) Folders(ctx context.Context) (names []string, err error) {
	var more bool
	err = b.request(ctx, opList, "", func(ctx context.Context, d driver) (err error) {
		names, more, err = d.folders(ctx, b.loc.prefix, b.pageSize)
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case more:
		return nil, fmt.Errorf("%s has %w: over %d", b, ErrCrowded, b.pageSize)
	}
	for i, name := range names {
		names[i] = strings.TrimSuffix(strings.TrimPrefix(name, b.loc.prefix), "/")
	}
	slices.Sort(names)
	return slices.DeleteFunc(names, func(name string) bool { return !validKey(name) }), nil
}

func (d *s3Driver) folders(ctx context.Context, prefix string, limit int) (found []string, more bool, err error) {
	out, err := d.client.ListObjectsV2(ctx, &s3.ListObjectsV2Input{
		Bucket: d.bucket, Prefix: &prefix, Delimiter: aws.String("/"), MaxKeys: aws.Int32(int32(limit)),
	})
	if err != nil {
		return nil, false, err
	}
	for _, folder := range out.CommonPrefixes {
		found = append(found, aws.ToString(folder.Prefix))
	}
	return found, aws.ToBool(out.IsTruncated), nil
}

func (d *minioDriver) folders(ctx context.Context, prefix string, limit int) (found []string, more bool, err error) {
	for o := range d.client.ListObjectsIter(ctx, d.bucket, minio.ListObjectsOptions{Prefix: prefix, MaxKeys: limit, FetchOwner: new(false)}) {
		if limit--; o.Err != nil || limit < 0 {
			return nil, true, o.Err
		}
		if strings.HasSuffix(o.Key, "/") {
			found = append(found, o.Key)
		}
	}
	return found, false, ctx.Err() // The SDK ends a cancelled listing as if it were whole.
}

func (d *fileDriver) folders(_ context.Context, _ string, limit int) (found []string, more bool, err error) {
	err = d.inRoot(func(root *os.Root) error {
		entries, err := fs.ReadDir(root.FS(), ".")
		for _, entry := range entries {
			if entry.IsDir() {
				found = append(found, entry.Name()+"/")
			}
		}
		more = len(entries) > limit
		return err
	})
	return found, more, err
}
