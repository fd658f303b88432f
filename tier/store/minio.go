package store

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/encrypt"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

// minioDriver serves minio:// URLs with MinIO's SDK.
type minioDriver struct {
	client *minio.Core
	bucket string

	encryption encrypt.ServerSide // nil for none
}

func newMinio(cfg Config, loc location, t *transport, ring *keyring) (service, error) {
	lookup := minio.BucketLookupDNS
	if cfg.PathStyle || net.ParseIP(loc.endpoint.Hostname()) != nil {
		lookup = minio.BucketLookupPath
	}
	client, err := minio.NewCore(loc.endpoint.Host, &minio.Options{
		Creds:  credentials.New(&minioProvider{ring: ring}),
		Secure: loc.endpoint.Scheme == "https",
		// Without a region the SDK asks the bucket, which takes a further permission.
		Region:       cmp.Or(cfg.Region, os.Getenv("MINIO_REGION"), os.Getenv("AWS_REGION"), s3utils.GetRegionFromURL(*loc.endpoint), defaultRegion),
		BucketLookup: lookup,
		Transport:    t,
		MaxRetries:   1, // It counts attempts.
	})
	if err != nil {
		return nil, fmt.Errorf("%s cannot be used: change remote.storage.endpoint (%w)", loc.endpoint, err)
	}
	d := &minioDriver{client: client, bucket: loc.bucket}
	switch cfg.Encryption {
	case encryptS3:
		d.encryption = encrypt.NewSSE()
	case encryptKMS:
		d.encryption, err = encrypt.NewSSEKMS(cfg.KMSKeyID, nil)
	}
	return d, err
}

// minioProvider shows the SDK a keyring's latest keys. The SDK calls it under a lock.
type minioProvider struct {
	ring  *keyring
	shown *keys
}

func (p *minioProvider) IsExpired() bool { return p.shown != p.ring.current() }

func (p *minioProvider) Retrieve() (credentials.Value, error) {
	p.shown = p.ring.current()
	return p.shown.Value, nil
}

func (p *minioProvider) RetrieveWithCredContext(*credentials.CredContext) (credentials.Value, error) {
	return p.Retrieve()
}

func (d *minioDriver) createBucket(ctx context.Context) error {
	return d.client.MakeBucket(ctx, d.bucket, minio.MakeBucketOptions{})
}

// put, like putPart, turns off the signing of the body, which would send it
// aws-chunked.
func (d *minioDriver) put(ctx context.Context, key string, body payload, _ Class) error {
	_, err := d.client.PutObject(ctx, d.bucket, key, body, body.Size(), body.md5, "",
		minio.PutObjectOptions{DisableContentSha256: true, ServerSideEncryption: d.encryption})
	return err
}

func (d *minioDriver) get(ctx context.Context, key string, start, end int64) (extent, error) {
	var options minio.GetObjectOptions
	if header := rangeHeader(start, end); header != "" {
		options.Set("Range", header)
	}
	body, info, header, err := d.client.GetObject(ctx, d.bucket, key, options)
	if err != nil {
		return extent{}, err
	}
	return placeBody(body, header.Get("Content-Range"), info.Size)
}

// list uses the last key as its cursor, since the SDK's one call that returns a
// page and its token cannot be cancelled.
func (d *minioDriver) list(ctx context.Context, prefix, cursor string, limit int) (page []Object, next string, err error) {
	options := minio.ListObjectsOptions{Prefix: prefix, StartAfter: cursor, MaxKeys: limit, Recursive: true, FetchOwner: new(false)}
	for o := range d.client.ListObjectsIter(ctx, d.bucket, options) {
		if o.Err != nil {
			return nil, "", o.Err
		}
		if page = append(page, Object{Key: o.Key, Size: o.Size, Modified: o.LastModified}); len(page) == limit {
			return page, o.Key, nil
		}
	}
	return page, "", ctx.Err() // The SDK ends a cancelled listing as if it were whole.
}

func (d *minioDriver) remove(ctx context.Context, keys []string) ([]string, error) {
	results, err := d.client.RemoveObjectsWithIter(ctx, d.bucket, func(yield func(minio.ObjectInfo) bool) {
		for _, key := range keys {
			if !yield(minio.ObjectInfo{Key: key}) {
				return
			}
		}
	}, minio.RemoveObjectsOptions{})
	if err != nil {
		return keys, err
	}
	var left leftovers
	for result := range results {
		if refused := minio.ToErrorResponse(result.Err); refused.Code != "" {
			left.add(result.ObjectName, refused.Code, refused.Message)
		} else if result.Err != nil {
			return keys, result.Err
		}
	}
	if err := ctx.Err(); err != nil { // as in list
		return keys, err
	}
	return left.keys, left.err
}

func (d *minioDriver) begin(ctx context.Context, key string) (string, error) {
	return d.client.NewMultipartUpload(ctx, d.bucket, key, minio.PutObjectOptions{ServerSideEncryption: d.encryption})
}

func (d *minioDriver) putPart(ctx context.Context, upload Upload, number int, body payload) (string, error) {
	part, err := d.client.PutObjectPart(ctx, d.bucket, upload.Key, upload.ID, number, body, body.Size(),
		minio.PutObjectPartOptions{Md5Base64: body.md5, DisableContentSha256: true})
	return part.ETag, err
}

func (d *minioDriver) complete(ctx context.Context, upload Upload, etags []string) error {
	parts := make([]minio.CompletePart, len(etags))
	for i, etag := range etags {
		parts[i] = minio.CompletePart{PartNumber: i + 1, ETag: etag}
	}
	_, err := d.client.CompleteMultipartUpload(ctx, d.bucket, upload.Key, upload.ID, parts, minio.PutObjectOptions{})
	return err
}

func (d *minioDriver) uploads(ctx context.Context, prefix string, cursor Upload) (page []Upload, next Upload, err error) {
	out, err := d.client.ListMultipartUploads(ctx, d.bucket, prefix, cursor.Key, cursor.ID, "", pageSize)
	if err != nil {
		return nil, next, err
	}
	for _, u := range out.Uploads {
		page = append(page, Upload{Key: u.Key, ID: u.UploadID})
	}
	if out.IsTruncated {
		next = Upload{Key: out.NextKeyMarker, ID: out.NextUploadIDMarker}
	}
	return page, next, nil
}

func (d *minioDriver) abort(ctx context.Context, upload Upload) error {
	return d.client.AbortMultipartUpload(ctx, d.bucket, upload.Key, upload.ID)
}
