package cluster

import (
	"fmt"
	"time"

	"github.com/coreos/go-semver/semver"
	"go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/version"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/schema"
)

// checkStorageVersion refuses the directory of a later etcd. This one would too, but
// only after it had written to the database. Any other fault is left for it to name.
func checkStorageVersion(dir string) error {
	path := datadir.ToBackendFileName(dir)
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return nil
	}
	defer db.Close()
	known := semver.New(version.Version)
	return db.View(func(tx *bbolt.Tx) error {
		if tx.Bucket(schema.Meta.Name()) == nil {
			return nil
		}
		if found := schema.ReadStorageVersionFromSnapshot(tx); found != nil && known.LessThan(*found) {
			return fmt.Errorf("%s has format version %d.%d, and this broker reads up to %d.%d: upgrade it", path, found.Major, found.Minor, known.Major, known.Minor)
		}
		return nil
	})
}
