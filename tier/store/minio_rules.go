package store

import (
	"cmp"
	"context"

	"github.com/minio/minio-go/v7"
)

func (d *minioDriver) versioning(ctx context.Context) (string, error) {
	config, err := d.client.GetBucketVersioning(ctx, d.bucket)
	return config.Status, err
}

func (d *minioDriver) lifecycle(ctx context.Context) (rules []rule, err error) {
	config, err := d.client.GetBucketLifecycle(ctx, d.bucket)
	if err != nil {
		return nil, err
	}
	for _, in := range config.Rules {
		if in.Status != statusEnabled {
			continue
		}
		filter := in.RuleFilter
		r := rule{
			id:     in.ID,
			prefix: in.Prefix + filter.Prefix + filter.And.Prefix,
			tagged: !filter.Tag.IsEmpty() || len(filter.And.Tags) > 0,
			expiry: term{cmp.Or(int(in.Expiration.Days), in.AllVersionsExpiration.Days), in.Expiration.Date.Time},

			expiresOld: in.NoncurrentVersionExpiration.NoncurrentDays > 0,
		}
		if class := in.Transition.StorageClass; class != "" {
			r.classes = []string{class}
		}
		rules = append(rules, r)
	}
	return rules, nil
}

func (d *minioDriver) versions(ctx context.Context, prefix string) (page []version, err error) {
	for o := range d.client.ListObjectsIter(ctx, d.bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: true, WithVersions: true}) {
		if o.Err != nil {
			return nil, o.Err
		}
		page = append(page, version{o.Key, o.VersionID})
	}
	return page, ctx.Err() // as in list
}

func (d *minioDriver) removeVersion(ctx context.Context, v version) error {
	return d.client.RemoveObject(ctx, d.bucket, v.key, minio.RemoveObjectOptions{VersionID: v.id})
}
