package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/firn/firn/broker/internal/backup"
	"github.com/firn/firn/broker/internal/config"
	"github.com/firn/firn/tier/store"
)

// bucketHelp is for the commands that take BUCKET.
const bucketHelp = `BUCKET is a broker's server.properties, a URL such as s3://my-bucket/firn, or a
directory. The environment and --override apply as for 'firn serve'; with none
of these, it is the bucket of a broker that was started here with no settings.`

// bucketSource is how a command line names a cluster in a bucket.
type bucketSource struct {
	overrides []string
	endpoint  string
	cluster   string
	// opener takes the place of backup.Open, if it is set.
	opener func(context.Context, store.Store, string) (*backup.Stored, error)
}

func (s *bucketSource) offer(cmd *cobra.Command) {
	offerOverrides(cmd, &s.overrides)
	cmd.Flags().StringVar(&s.endpoint, "endpoint", "", "the store's `address`, such as http://127.0.0.1:9000; short for remote.storage.endpoint")
	cmd.Flags().StringVar(&s.cluster, "cluster", "", "the cluster's `id`, if the bucket holds several")
	for _, name := range []string{"endpoint", "cluster"} {
		_ = cmd.RegisterFlagCompletionFunc(name, cobra.NoFileCompletions)
	}
}

// storedCluster is a cluster in a bucket that a command has opened, and must close.
type storedCluster struct {
	*backup.Stored
	settings *config.Broker
	bucket   *store.Bucket
}

func (c *storedCluster) close() { c.bucket.Close() }

// open writes nothing to the bucket, and creates none. Where is a settings file, a
// bucket's URL, a directory or empty.
func (s *bucketSource) open(cmd *cobra.Command, where string) (*storedCluster, error) {
	settings, err := s.load(where)
	if err != nil {
		return nil, err
	}
	reach := settings.Store
	reach.CreateBucket = false
	bucket, err := store.Open(reach)
	if err != nil {
		return nil, err
	}
	open := backup.Open
	if s.opener != nil {
		open = s.opener
	}
	stored, err := open(cmd.Context(), bucket, strings.TrimSpace(s.cluster))
	if err != nil {
		defer bucket.Close()
		return nil, explainBucket(cmd.Context(), cmd.ErrOrStderr(), settings, bucket, s.cluster != "", err)
	}
	return &storedCluster{stored, settings, bucket}, nil
}

func (s *bucketSource) load(where string) (*config.Broker, error) {
	overrides := slices.Clone(s.overrides)
	if s.endpoint != "" {
		overrides = append(overrides, "remote.storage.endpoint="+s.endpoint)
	}
	address, err := bucketURL(where)
	if err != nil {
		return nil, err
	}
	if address != "" {
		where, overrides = "", append(overrides, "remote.storage.url="+address)
	}
	return config.Load(where, os.Environ(), overrides)
}

// bucketURL returns "" for what is to be read as a settings file. A log directory stands
// for the default bucket in it.
func bucketURL(where string) (string, error) {
	isDir := func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && info.IsDir()
	}
	switch inner := filepath.Join(where, "_bucket"); {
	case strings.Contains(where, "://"):
		return where, nil
	case !isDir(where):
		return "", nil
	case isDir(inner):
		where = inner
	}
	dir, err := filepath.Abs(where)
	return (&url.URL{Scheme: "file", Path: filepath.ToSlash(dir)}).String(), err
}

// explainBucket says why a bucket could not be opened, in the plainest words that there are.
func explainBucket(ctx context.Context, log io.Writer, settings *config.Broker, bucket *store.Bucket, named bool, err error) error {
	if ctx.Err() != nil {
		return errInterrupted
	}
	// A mistyped key may be why the wrong store was tried.
	writeLabelled(log, "WARNING", settings.Warnings...)
	if errors.Is(err, backup.ErrNoCluster) && !named {
		err = fmt.Errorf("%w. Give the brokers' server.properties, or their remote.storage.url: it ends just before the folder that has the cluster's id", err)
	}
	if !strings.HasPrefix(bucket.String(), "file:") { // The probe of a directory asks for the right to write.
		err = cmp.Or(bucket.Probe(ctx), err)
	}
	return fmt.Errorf("cannot read %s: %w", bucket, err)
}
