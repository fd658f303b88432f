package store

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

func (d *s3Driver) versioning(ctx context.Context) (string, error) {
	out, err := d.client.GetBucketVersioning(ctx, &s3.GetBucketVersioningInput{Bucket: d.bucket})
	if err != nil {
		return "", err
	}
	return string(out.Status), nil
}

func (d *s3Driver) lifecycle(ctx context.Context) (rules []rule, err error) {
	out, err := d.client.GetBucketLifecycleConfiguration(ctx, &s3.GetBucketLifecycleConfigurationInput{Bucket: d.bucket})
	if err != nil {
		return nil, err
	}
	for _, in := range out.Rules {
		if in.Status != types.ExpirationStatusEnabled {
			continue
		}
		filter, expiry := orZero(in.Filter), orZero(in.Expiration)
		and := orZero(filter.And)
		r := rule{
			id:     orZero(in.ID),
			prefix: orZero(in.Prefix) + orZero(filter.Prefix) + orZero(and.Prefix), //nolint:staticcheck // Old rules still have the first.
			tagged: orZero(orZero(filter.Tag).Key) != "" || len(and.Tags) > 0,
			expiry: term{int(orZero(expiry.Days)), orZero(expiry.Date)},

			expiresOld: orZero(orZero(in.NoncurrentVersionExpiration).NoncurrentDays) > 0,
		}
		for _, move := range in.Transitions {
			r.classes = append(r.classes, string(move.StorageClass))
		}
		rules = append(rules, r)
	}
	return rules, nil
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

func (d *s3Driver) versions(ctx context.Context, prefix string) (page []version, err error) {
	out, err := d.client.ListObjectVersions(ctx, &s3.ListObjectVersionsInput{Bucket: d.bucket, Prefix: &prefix})
	if err != nil {
		return nil, err
	}
	for _, v := range out.Versions {
		page = append(page, version{orZero(v.Key), orZero(v.VersionId)})
	}
	for _, marker := range out.DeleteMarkers {
		page = append(page, version{orZero(marker.Key), orZero(marker.VersionId)})
	}
	return page, nil
}

func (d *s3Driver) removeVersion(ctx context.Context, v version) error {
	_, err := d.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: d.bucket, Key: &v.key, VersionId: &v.id})
	return err
}
