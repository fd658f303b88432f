package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"time"
)

// A member goes into an archive under its base name.
type member struct {
	path string
	mode int64
}

// pack returns a .tar.gz of one directory. Of the files it takes only the
// content: their owners, modes and times differ from machine to machine.
func pack(dir string, modified time.Time, members []member) ([]byte, error) {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressor)
	for _, m := range members {
		content, err := os.ReadFile(m.path)
		if err != nil {
			return nil, err
		}
		header := &tar.Header{Name: dir + "/" + filepath.Base(m.path), Mode: m.mode, Size: int64(len(content)), ModTime: modified}
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(content); err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), compressor.Close())
	return packed.Bytes(), err
}
