package integration

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/lifecycle"

	"github.com/firn/firn/integration/internal/harness"
	"github.com/firn/firn/integration/internal/storeproxy"
)

type tierCheck struct {
	OK    bool
	Steps []struct {
		Name, Result, Reason string
		LatencyMS            float64 `json:"latency_ms"`
		BytesPerSecond       int64   `json:"bytes_per_second"`
		Permission           string  `json:"missing_permission"`
	}
	Warnings, Notes []string
}

func tierCheckCommand(t *testing.T, settings harness.Settings, flags ...string) *exec.Cmd {
	cmd := harness.Firn(t, append([]string{"tier", "check", "--size", "6MiB"}, flags...)...)
	for key, value := range settings {
		cmd.Args = append(cmd.Args, "--override", key+"="+value)
	}
	cmd.Dir = t.TempDir()
	return cmd
}

func checkTier(t *testing.T, settings harness.Settings, env []string) (check tierCheck) {
	t.Helper()
	cmd := tierCheckCommand(t, settings, "--json")
	cmd.Env = append(cmd.Env, env...)
	result := harness.Run(t, cmd)
	if err := json.Unmarshal([]byte(result.Stdout), &check); err != nil || check.OK != (result.Code == 0) {
		t.Fatalf("the check ended with %+v (%v)", result, err)
	}
	return check
}

func expectPass(t *testing.T, check tierCheck, warnings ...string) {
	t.Helper()
	for _, step := range check.Steps {
		if step.Result != "ok" || step.LatencyMS == 0 && step.BytesPerSecond == 0 {
			t.Errorf("got the step %+v", step)
		}
	}
	if !check.OK || !slices.EqualFunc(check.Warnings, warnings, strings.Contains) {
		t.Errorf("got %+v, want a pass with the warnings %q", check, warnings)
	}
}

// expectUnused checks that the bucket holds no object, version or marker, and no
// upload of a check.
func expectUnused(t *testing.T, bucket *harness.Bucket) {
	t.Helper()
	admin := bucket.Admin()
	for left := range admin.ListObjectsIter(harness.Context(t), bucket.Name, minio.ListObjectsOptions{Recursive: true, WithVersions: true}) {
		if !strings.HasSuffix(left.Key, "/") {
			t.Errorf("the bucket holds %q (%v)", left.Key, left.Err)
		}
	}
	// MinIO lists every bucket's uploads, and finds the parts of this one's only.
	uploads, err := admin.ListMultipartUploads(harness.Context(t), bucket.Name, "", "", "", "", 1000)
	harness.Check(t, err)
	for _, u := range uploads.Uploads {
		if _, err := admin.ListObjectParts(harness.Context(t), bucket.Name, u.Key, u.UploadID, 0, 1); err == nil {
			t.Errorf("the bucket holds an upload of %s", u.Key)
		}
	}
}

func TestTierCheckPassesUnderTheSamplePolicyAndNamesWhatAnotherLacks(t *testing.T) {
	t.Parallel()
	policy := harness.SamplePolicy(t)
	harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
		settings, env := bucket.Under(policy)
		check := checkTier(t, settings, env)
		expectPass(t, check)
		if !slices.EqualFunc(check.Notes, []string{"s3:GetLifecycleConfiguration", "s3:GetBucketVersioning"}, strings.Contains) {
			t.Errorf("got the notes %q", check.Notes)
		}
		for i, action := range policy.Actions() {
			if !harness.Full() && harness.Drivers()[i%2] != bucket.Driver {
				continue
			}
			settings, env := bucket.Under(policy.Without(action))
			check := checkTier(t, settings, env)
			var lacking []string
			for _, step := range check.Steps {
				if step.Result == "failed" {
					lacking = append(lacking, step.Permission)
				}
			}
			if check.OK || !slices.Equal(slices.Compact(lacking), []string{action}) || len(check.Warnings) > 0 {
				t.Errorf("without %s: got %+v", action, check)
			}
		}
		expectUnused(t, bucket)
	})
}

func TestTierCheckWarnsOfLifecycleRulesAndVersioning(t *testing.T) {
	t.Parallel()
	harness.EachDriver(t, func(t *testing.T, bucket *harness.Bucket) {
		rule := func(id, prefix string) lifecycle.Rule {
			return lifecycle.Rule{ID: id, Status: "Enabled", RuleFilter: lifecycle.Filter{Prefix: prefix}, Expiration: lifecycle.Expiration{Days: 7}}
		}
		rules := &lifecycle.Configuration{Rules: []lifecycle.Rule{rule("ours", "fi"), rule("theirs", "backups/")}}
		harness.Check(t, errors.Join(
			bucket.Admin().EnableVersioning(harness.Context(t), bucket.Name), bucket.Admin().SetBucketLifecycle(harness.Context(t), bucket.Name, rules)))
		expectPass(t, checkTier(t, bucket.Settings(), nil), `"ours" deletes objects under "fi" after 7 days`, "versioning is on")
		expectUnused(t, bucket)

		if !harness.Full() && bucket.Driver != "s3" {
			return
		}
		// MinIO takes s3:ListBucket and s3:DeleteObject for versions too, and so cannot deny just those.
		proxy := storeproxy.Start(t, bucket.Server.Addr)
		proxy.Inject(storeproxy.Fault{Refuse: storeproxy.AccessDenied}, storeproxy.Ops(storeproxy.Other))
		blind := checkTier(t, bucket.Settings().With(harness.Settings{"remote.storage.endpoint": proxy.URL}), nil)
		expectPass(t, blind, "versioning is on", "old versions of the check's objects remain")
	})
}

func TestTierCheckNamesAWrongSettingAndHidesTheKeys(t *testing.T) {
	t.Parallel()
	const wrong = "not-the-secret"
	settings := harness.SharedMinIO(t).NewBucket(t, "s3").Settings().With(harness.Settings{"remote.storage.secret.key": wrong})
	result := harness.Run(t, tierCheckCommand(t, settings))
	harness.ExpectMatches(t, result.Stdout, `(?m)^probe .* failed$|^delete .* skipped: the probe failed$|^PROBLEM: .*change remote.storage.secret.key`, 3)
	if result.Code != 1 || strings.Contains(result.Stdout+result.Stderr, wrong) {
		t.Errorf("the check ended with %+v", result)
	}
}

func TestTierCheckCleansUpWhenInterrupted(t *testing.T) {
	t.Parallel()
	bucket := harness.SharedMinIO(t).NewBucket(t, "s3")
	proxy := storeproxy.Start(t, bucket.Server.Addr)
	hang := proxy.Inject(storeproxy.Fault{Hang: true}, storeproxy.Ops(storeproxy.CompleteUpload))
	check := harness.Spawn(t, tierCheckCommand(t, bucket.Settings().With(harness.Settings{"remote.storage.endpoint": proxy.URL})))
	harness.Eventually(t, "the check is in the middle of an upload", func() error {
		if hang.Hits() == 0 || len(bucket.Keys()) == 0 {
			return errors.New("it is not")
		}
		return nil
	})
	awaitPrinted(t, check.Stderr, "Trying multipart put")
	check.Signal(syscall.SIGINT)
	if result := check.Wait(t); result.Code != 1 || !strings.Contains(result.Stderr, "interrupted") {
		t.Errorf("the check ended with %+v", result)
	}
	expectUnused(t, bucket)
}

func TestTierCheckOfTheDefaultBucketCreatesNothing(t *testing.T) {
	t.Parallel()
	cmd := tierCheckCommand(t, harness.Settings{"log.dirs.min.free.bytes": "0"})
	printed := harness.Output(t, cmd)
	harness.ExpectMatches(t, printed, `(?m)^ranged get +[\d.]+ ms +- +ok$|^large put +- +[\d.]+ \w+/s +ok$|^NOTE: .*_bucket does not exist yet`, 3)
	if left, err := os.ReadDir(cmd.Dir); err != nil || len(left) > 0 {
		t.Errorf("the check left %v (%v)", left, err)
	}
}
