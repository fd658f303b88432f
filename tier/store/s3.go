package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// s3Driver serves s3:// URLs with Amazon's SDK.
type s3Driver struct {
	client *s3.Client
	bucket *string

	encryption types.ServerSideEncryption
	kmsKeyID   *string
}

func newS3(cfg Config, loc location, t *transport, ring *keyring) (service, error) {
	shared, err := config.LoadDefaultConfig(context.Background(),
		config.WithRegion(cfg.Region), config.WithLogger(logging.Nop{}), config.WithCredentialsProvider(s3Keys{ring}))
	if err != nil {
		return nil, fmt.Errorf("the AWS settings in the environment or in ~/.aws cannot be used: correct them and restart (%w)", err)
	}
	client := s3.NewFromConfig(shared, func(o *s3.Options) {
		o.Region = cmp.Or(o.Region, defaultRegion)
		if loc.endpoint != nil {
			o.BaseEndpoint = aws.String(loc.endpoint.String())
		}
		o.UsePathStyle = cfg.PathStyle
		o.Credentials = s3Keys{ring} // without the cache that the SDK has put around it
		o.HTTPClient = &http.Client{Transport: t}
		o.Retryer, o.RetryMaxAttempts = aws.NopRetryer{}, 0
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		o.ContinueHeaderThresholdBytes = -1
	})
	return &s3Driver{client: client, bucket: &loc.bucket, encryption: types.ServerSideEncryption(cfg.algorithm()), kmsKeyID: optional(cfg.KMSKeyID)}, nil
}

// s3Keys shows the SDK a keyring's latest keys.
type s3Keys struct{ ring *keyring }

func (s s3Keys) Retrieve(context.Context) (aws.Credentials, error) {
	k := s.ring.current()
	return aws.Credentials{AccessKeyID: k.AccessKeyID, SecretAccessKey: k.SecretAccessKey, SessionToken: k.SessionToken}, nil
}

// unsignedBody spares the SHA-256 of a body that the SDK computes without TLS.
func unsignedBody(o *s3.Options) {
	o.APIOptions = append(o.APIOptions, v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware)
}

// contentMD5 replaces the CRC-32 that the SDK sends where a checksum is
// required with the one checksum that every store accepts.
func contentMD5(o *s3.Options) {
	o.APIOptions = append(o.APIOptions, func(stack *middleware.Stack) error {
		if _, err := stack.Initialize.Remove("AWSChecksum:SetupInputContext"); err != nil {
			return err
		}
		return smithyhttp.AddContentChecksumMiddleware(stack)
	})
}

func optional(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}

func (d *s3Driver) createBucket(ctx context.Context) error {
	in := &s3.CreateBucketInput{Bucket: d.bucket}
	if region := d.client.Options().Region; region != defaultRegion { // S3 refuses to be told its default.
		in.CreateBucketConfiguration = &types.CreateBucketConfiguration{LocationConstraint: types.BucketLocationConstraint(region)}
	}
	_, err := d.client.CreateBucket(ctx, in)
	return err
}

func (d *s3Driver) put(ctx context.Context, key string, body payload, _ Class) error {
	_, err := d.client.PutObject(ctx, &s3.PutObjectInput{
		Bucket: d.bucket, Key: &key, ServerSideEncryption: d.encryption, SSEKMSKeyId: d.kmsKeyID,
		Body: body, ContentLength: aws.Int64(body.Size()), ContentMD5: optional(body.md5),
	}, unsignedBody)
	return err
}

func (d *s3Driver) get(ctx context.Context, key string, start, end int64) (extent, error) {
	out, err := d.client.GetObject(ctx, &s3.GetObjectInput{Bucket: d.bucket, Key: &key, Range: optional(rangeHeader(start, end))})
	if err != nil {
		return extent{}, err
	}
	return placeBody(out.Body, aws.ToString(out.ContentRange), *cmp.Or(out.ContentLength, aws.Int64(-1)))
}

func (d *s3Driver) list(ctx context.Context, prefix, cursor string, limit int) ([]Object, string, error) {
	out, err := d.client.ListObjectsV2(ctx, &s3.ListObjectsV2Input{
		Bucket: d.bucket, Prefix: &prefix, ContinuationToken: optional(cursor), MaxKeys: aws.Int32(int32(limit)),
	})
	if err != nil {
		return nil, "", err
	}
	page := make([]Object, len(out.Contents))
	for i, o := range out.Contents {
		page[i] = Object{Key: aws.ToString(o.Key), Size: aws.ToInt64(o.Size), Modified: aws.ToTime(o.LastModified)}
	}
	if !aws.ToBool(out.IsTruncated) {
		return page, "", nil
	}
	next := aws.ToString(out.NextContinuationToken)
	if next == "" || next == cursor {
		return nil, "", errors.New("the store cut a listing short without saying where it goes on")
	}
	return page, next, nil
}

func (d *s3Driver) remove(ctx context.Context, keys []string) ([]string, error) {
	batch := &types.Delete{Quiet: aws.Bool(true)}
	for _, key := range keys {
		batch.Objects = append(batch.Objects, types.ObjectIdentifier{Key: &key})
	}
	out, err := d.client.DeleteObjects(ctx, &s3.DeleteObjectsInput{Bucket: d.bucket, Delete: batch}, contentMD5)
	if err != nil {
		return keys, err
	}
	var left leftovers
	for _, e := range out.Errors {
		left.add(aws.ToString(e.Key), aws.ToString(e.Code), aws.ToString(e.Message))
	}
	return left.keys, left.err
}

func (d *s3Driver) begin(ctx context.Context, key string) (string, error) {
	out, err := d.client.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{
		Bucket: d.bucket, Key: &key, ServerSideEncryption: d.encryption, SSEKMSKeyId: d.kmsKeyID,
	})
	if err != nil {
		return "", err
	}
	return aws.ToString(out.UploadId), nil
}

func (d *s3Driver) putPart(ctx context.Context, upload Upload, number int, body payload) (string, error) {
	out, err := d.client.UploadPart(ctx, &s3.UploadPartInput{
		Bucket: d.bucket, Key: &upload.Key, UploadId: &upload.ID, PartNumber: aws.Int32(int32(number)),
		Body: body, ContentLength: aws.Int64(body.Size()), ContentMD5: optional(body.md5),
	}, unsignedBody)
	if err != nil {
		return "", err
	}
	return aws.ToString(out.ETag), nil
}

func (d *s3Driver) complete(ctx context.Context, upload Upload, etags []string) error {
	parts := make([]types.CompletedPart, len(etags))
	for i := range etags {
		parts[i] = types.CompletedPart{PartNumber: aws.Int32(int32(i + 1)), ETag: &etags[i]}
	}
	_, err := d.client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
		Bucket: d.bucket, Key: &upload.Key, UploadId: &upload.ID, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
	})
	return err
}

func (d *s3Driver) uploads(ctx context.Context, prefix string, cursor Upload) (page []Upload, next Upload, err error) {
	out, err := d.client.ListMultipartUploads(ctx, &s3.ListMultipartUploadsInput{
		Bucket: d.bucket, Prefix: optional(prefix), KeyMarker: optional(cursor.Key), UploadIdMarker: optional(cursor.ID),
	})
	if err != nil {
		return nil, next, err
	}
	for _, u := range out.Uploads {
		page = append(page, Upload{Key: aws.ToString(u.Key), ID: aws.ToString(u.UploadId)})
	}
	if aws.ToBool(out.IsTruncated) {
		next = Upload{Key: aws.ToString(out.NextKeyMarker), ID: aws.ToString(out.NextUploadIdMarker)}
	}
	return page, next, nil
}

func (d *s3Driver) abort(ctx context.Context, upload Upload) error {
	_, err := d.client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: d.bucket, Key: &upload.Key, UploadId: &upload.ID})
	return err
}
