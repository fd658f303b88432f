package formats

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"testing"

	"github.com/firn/firn/integration/internal/harness"
)

// pack writes what lies in dir to a .tar.gz file, with no owners or times.
func pack(t *testing.T, dir, file string) {
	t.Helper()
	var packed bytes.Buffer
	zipper, err := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	harness.Check(t, err)
	w, tree := tar.NewWriter(zipper), os.DirFS(dir)
	harness.Check(t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(tree, name)
		if err == nil {
			err = w.WriteHeader(&tar.Header{Name: name, Size: int64(len(data)), Mode: 0o644})
		}
		if err == nil {
			_, err = w.Write(data)
		}
		return err
	}))
	harness.Check(t, errors.Join(w.Close(), zipper.Close()))
	harness.Check(t, os.WriteFile(file, packed.Bytes(), 0o644))
}

// unpack is the inverse of pack.
func unpack(t *testing.T, file, dir string) {
	t.Helper()
	f, err := os.Open(file)
	harness.Check(t, err)
	defer f.Close()
	unzipper, err := gzip.NewReader(f)
	harness.Check(t, err)
	for r := tar.NewReader(unzipper); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		harness.Check(t, err)
		data, err := io.ReadAll(r)
		harness.Check(t, err)
		harness.Check(t, os.MkdirAll(filepath.Join(dir, path.Dir(header.Name)), 0o700))
		harness.Check(t, os.WriteFile(filepath.Join(dir, header.Name), data, 0o600))
	}
}
