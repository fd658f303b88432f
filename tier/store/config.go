package store

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/s3utils"
)

const (
	defaultRegion       = "us-east-1"
	defaultStallTimeout = 10 * time.Second
)

// Config says where a bucket is and how to reach it.
type Config struct {
	// URL is s3://bucket/prefix, minio://bucket/prefix or file:///directory.
	// The prefix is optional.
	URL string
	// Endpoint is the store's address, such as http://127.0.0.1:9000. Empty
	// means Amazon S3, which only an s3:// URL allows.
	Endpoint string
	// Region defaults to the one in the environment, else us-east-1.
	Region string
	// AccessKey and SecretKey are both set or both empty. Empty means the
	// usual chain: environment, credential files, the machine's role.
	AccessKey string
	SecretKey string
	// Encryption is how the store is to encrypt every object that is written:
	// none, sse-s3 or sse-kms. Empty, like none, leaves that to the bucket.
	Encryption string
	// KMSKeyID names the key for sse-kms. Empty means the store's default key.
	KMSKeyID string
	// CAFile is a PEM file of the authorities that may vouch for the store.
	// Empty means the system's.
	CAFile string
	// PathStyle names the bucket in the path of a request, not in its host.
	PathStyle bool
	// CreateBucket lets Probe create a bucket that is missing.
	CreateBucket bool
	// StallTimeout is how long a request may move no bytes before it is
	// cancelled and retried. Zero means ten seconds.
	StallTimeout time.Duration
	// MinFreeBytes is the space that Bulk objects leave free on the disk of a
	// file:// bucket.
	MinFreeBytes int64
	// Logger is told where the credentials come from, and when they cannot be
	// renewed. It may be nil.
	Logger *slog.Logger
}

// Check finds, without any I/O, the mistakes for which [Open] refuses a Config.
// Its error has a line for each, with the setting and the form to write. It never
// quotes the URL or the endpoint, as a mistaken one may hold a password.
func (c Config) Check() error {
	_, err := c.locate()
	return err
}

// location is a Config's URL and endpoint, parsed.
type location struct {
	scheme   string
	bucket   string   // for file, the absolute path of the root
	prefix   string   // empty, or ends in a slash
	endpoint *url.URL // nil for file and for Amazon's own
}

func (l location) String() string {
	return strings.TrimSuffix(l.scheme+"://"+l.bucket+"/"+l.prefix, "/")
}

func (c Config) locate() (location, error) {
	var faults []error
	loc, err := parseURL(c.URL)
	if err != nil {
		faults = append(faults, fmt.Errorf("remote.storage.url %w: write s3://bucket/prefix, minio://bucket/prefix or file:///directory", err))
	}
	faults = append(faults, c.checkEncryption(loc.scheme))
	if loc.scheme == "file" {
		if c.CAFile != "" {
			faults = append(faults, errors.New("remote.storage.tls.ca.file is set, but a file:// bucket has no certificate: remove it"))
		}
		return loc, errors.Join(faults...)
	}
	if c.Endpoint != "" || loc.scheme == "minio" {
		if loc.endpoint, err = parseEndpoint(c.Endpoint); err != nil {
			faults = append(faults, fmt.Errorf("remote.storage.endpoint %w: write http://host:port or https://host", err))
		}
	}
	if c.CAFile != "" && loc.endpoint != nil && loc.endpoint.Scheme == "http" {
		faults = append(faults, errors.New("remote.storage.tls.ca.file is set, but the store is reached without TLS: remove it, or begin remote.storage.endpoint with https://"))
	}
	if (c.AccessKey == "") != (c.SecretKey == "") {
		faults = append(faults, errors.New("only one of remote.storage.access.key and remote.storage.secret.key is set: set both, or neither to use the environment's credentials"))
	}
	return loc, errors.Join(faults...)
}

func parseURL(raw string) (location, error) {
	u, err := parseBare(raw)
	if err != nil {
		return location{}, err
	}
	switch u.Scheme {
	case "file":
		if u.Host != "" || !filepath.IsAbs(u.Path) {
			return location{}, errors.New("needs an absolute path, so three slashes after file")
		}
		return location{scheme: u.Scheme, bucket: filepath.Clean(u.Path)}, nil
	case "s3", "minio":
		return parseBucket(u)
	case "http", "https":
		return location{}, errors.New("is a server's address, which belongs in remote.storage.endpoint")
	default:
		if u.Scheme == "" && u.Host == "" && filepath.IsAbs(u.Path) {
			return location{}, errors.New("is a bare path, which needs file:// before it")
		}
		return location{}, errors.New("names no known driver")
	}
}

func parseBucket(u *url.URL) (location, error) {
	loc := location{scheme: u.Scheme, bucket: u.Host, prefix: strings.Trim(u.Path, "/")}
	switch {
	case u.Port() != "":
		return loc, errors.New("has a server's address, which belongs in remote.storage.endpoint, in place of the bucket")
	case s3utils.CheckValidBucketName(loc.bucket) != nil:
		return loc, errors.New("needs a bucket name of 3 to 63 letters, digits, dots and hyphens")
	case loc.prefix == "":
		return loc, nil
	case !validKey(loc.prefix):
		return loc, errors.New(`has an empty, "." or ".." part in its prefix`)
	}
	loc.prefix += "/"
	return loc, nil
}

func parseEndpoint(raw string) (*url.URL, error) {
	if raw != "" && !strings.Contains(raw, "://") {
		return nil, errors.New("lacks http:// or https://")
	}
	u, err := parseBare(raw)
	if err != nil {
		return nil, err
	}
	_, portErr := strconv.ParseUint(u.Port(), 10, 16)
	switch {
	case u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("is neither http nor https")
	case u.Hostname() == "":
		return nil, errors.New("names no host")
	case u.Port() != "" && portErr != nil:
		return nil, errors.New("has a port above 65535")
	case strings.Trim(u.Path, "/") != "":
		return nil, errors.New("has a path, but the bucket and prefix belong in remote.storage.url")
	}
	return &url.URL{Scheme: u.Scheme, Host: u.Host}, nil
}

// parseBare parses a URL that has nothing but a scheme, a host and a path.
func parseBare(raw string) (*url.URL, error) {
	u, err := url.Parse(raw)
	switch {
	case raw == "":
		return nil, errors.New("is not set")
	case err != nil:
		return nil, errors.New("is not a URL")
	case u.User != nil:
		return nil, errors.New("holds credentials, which belong in remote.storage.access.key and remote.storage.secret.key")
	case strings.ContainsAny(raw, "?#"):
		return nil, errors.New("has a ? or a #")
	}
	return u, nil
}

// validKey reports whether key means the same to every driver, and cannot
// reach outside a prefix.
func validKey(key string) bool {
	return key != "." && fs.ValidPath(key)
}
