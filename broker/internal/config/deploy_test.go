package config

import "testing"

func TestTheImagesAndTheClustersFilesLoadWithoutWarnings(t *testing.T) {
	for file, overrides := range map[string][]string{
		"image.properties": {"remote.storage.url=s3://firn/data"},
		"cluster.properties": {
			"listeners=HOST://127.0.0.1:9092,INTERNAL://127.0.0.1:19092",
			"etcd.endpoints=http://127.0.0.1:2379", "remote.storage.url=s3://firn/data",
		},
	} {
		b, err := Load("../../../deploy/"+file, nil, overrides)
		if err != nil {
			t.Errorf("%s: %v", file, err)
		} else if len(b.Warnings) > 0 {
			t.Errorf("%s: %q", file, b.Warnings)
		}
	}
}
