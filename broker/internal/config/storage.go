package config

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/firn/firn/retention"
	"github.com/firn/firn/tier"
	"github.com/firn/firn/tier/store"
)

func (l *loader) buildTier() {
	l.Tier = tier.Config{
		Dirs:          l.logDirs(),
		MinFreeBytes:  l.get("log.dirs.min.free.bytes").int64(),
		CacheBytes:    l.get("remote.storage.cache.bytes").int64(),
		DeleteDelay:   l.get("remote.storage.delete.delay.ms").duration(),
		ScrubInterval: l.get("log.scrub.interval.ms").duration(),
	}
}

func (b *Broker) cleaner() retention.Cleaner {
	c := retention.Cleaner{
		Backoff:        b.get("log.cleaner.backoff.ms").duration(),
		KeyBytes:       b.get("log.cleaner.dedupe.buffer.size").int64(),
		BytesPerSecond: b.get("log.cleaner.io.max.bytes.per.second").float(),
	}
	if b.get("log.cleaner.enable").bool() {
		c.Threads = b.get("log.cleaner.threads").int()
	}
	return c
}

// logDirs returns the absolute log dirs. After a fault there may be none.
func (l *loader) logDirs() []string {
	key := l.chain("log.dirs")[0].Name
	remedy := "write, for example, " + key + "=/var/lib/firn"
	var dirs []string
	for _, dir := range l.get("log.dirs").list() {
		abs, err := filepath.Abs(dir)
		if err != nil {
			l.stop(key, err.Error(), remedy)
			return nil
		}
		for _, other := range dirs {
			if how := overlap(other, abs); how != "" {
				l.stop(key, fmt.Sprintf("%s and %s %s", other, abs, how), "write "+key+"="+strings.Join(dirs, ","))
				return dirs
			}
		}
		dirs = append(dirs, abs)
	}
	if len(dirs) == 0 {
		l.stop(key, "it names no directory", remedy)
	}
	return dirs
}

// overlap says how two absolute paths overlap, or returns "" if they do not.
func overlap(a, b string) string {
	nested := func(a, b string) bool { return within(a, b) || within(b, a) }
	switch {
	case nested(a, b):
		return "overlap"
	case nested(resolve(a, new(maxLinks)), resolve(b, new(maxLinks))):
		return "overlap through a symbolic link"
	}
	return ""
}

// maxLinks ends a loop of symbolic links, which opening the dir then reports.
const maxLinks = 40

// resolve follows the symbolic links in an absolute path. Neither the path nor
// a link's target need exist, since the first start creates the log dirs. It
// counts down links for each dangling one.
func resolve(path string, links *int) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	parent := filepath.Dir(path)
	if parent == path {
		return path
	}
	parent = resolve(parent, links)
	path = filepath.Join(parent, filepath.Base(path))
	target, err := os.Readlink(path)
	if err != nil || *links == 0 {
		return path
	}
	if !filepath.IsAbs(target) {
		target = filepath.Join(parent, target)
	}
	*links--
	return resolve(filepath.Clean(target), links)
}

func within(path, dir string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rel)
}

// storeKey finds the setting that the store complains of.
var storeKey = regexp.MustCompile(`remote\.storage(\.\w+)+`)

// checkStore reads the authority's file too, and asks no server.
func checkStore(cfg store.Config) error {
	if cfg.CAFile == "" {
		return cfg.Check()
	}
	bucket, err := store.Open(cfg)
	if err == nil {
		bucket.Close()
	}
	return err
}

func (l *loader) buildStore() {
	const key, accessKey, secretKey = "remote.storage.url", "remote.storage.access.key", "remote.storage.secret.key"
	switch {
	case l.isSet(key), slices.Contains(l.refused, key):
	case l.Etcd.Dir == "":
		l.stop(key, "brokers on an external etcd share one bucket, so there is no default", "write, for example, "+key+"=s3://bucket/prefix")
		return
	default:
		dir := filepath.Join(l.Tier.Dirs[0], "_bucket")
		l.derived[key] = value((&url.URL{Scheme: "file", Path: filepath.ToSlash(dir)}).String())
		l.warnf("%s is not set, so the bucket is %s: it shares the log's disk, and tiering frees no space", key, dir)
	}
	l.derived["remote.storage.path.style"] = value(strconv.FormatBool(l.isSet("remote.storage.endpoint")))
	l.Store = store.Config{
		URL:          string(l.get(key)),
		Endpoint:     string(l.get("remote.storage.endpoint")),
		Region:       string(l.get("remote.storage.region")),
		AccessKey:    l.secret(accessKey),
		SecretKey:    l.secret(secretKey),
		Encryption:   string(l.get("remote.storage.encryption")),
		KMSKeyID:     string(l.get("remote.storage.kms.key.id")),
		CAFile:       string(l.get("remote.storage.tls.ca.file")),
		PathStyle:    l.get("remote.storage.path.style").bool(),
		CreateBucket: l.get("remote.storage.create.bucket").bool(),
		StallTimeout: l.get("remote.storage.stall.timeout.ms").duration(),
		MinFreeBytes: l.Tier.MinFreeBytes,
	}
	if err := checkStore(l.Store); err != nil {
		for message := range strings.SplitSeq(err.Error(), "\n") {
			l.fault(storeKey.FindString(message), message)
		}
	} else if strings.Contains(l.Store.Endpoint, "@") {
		// A file bucket ignores the endpoint, but DescribeConfigs would show it.
		l.stop("remote.storage.endpoint", "an address may not hold credentials", "write them as "+accessKey+"=... and "+secretKey+"=...")
	}
}
