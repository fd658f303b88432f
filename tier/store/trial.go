package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

const (
	// smallestPart is the least that S3 accepts for any part but the last.
	smallestPart = 5 << 20
	// interruptGrace lets a request in flight end when a trial is interrupted. One that
	// is cut off may still take effect, and after the clean-up.
	interruptGrace = 2 * time.Second
	cleanUpTimeout = 30 * time.Second
)

// Report is what [Try] found.
type Report struct {
	// URL is the bucket's.
	URL string
	// Credentials says where they came from. It is empty if none were needed or found.
	Credentials string
	Steps       []Step
	// Warnings name what may lose records or waste space, and Notes what could not
	// be found out. Neither keeps a broker from working.
	Warnings, Notes []string
}

// Step is the outcome of one kind of call. At most one of Err and Skipped is set.
type Step struct {
	Name string
	// Latency is that of the median call, and zero where a rate says more.
	Latency        time.Duration
	BytesPerSecond float64
	// Err says what is wrong and what to change.
	Err error
	// Permission is the action that was denied, such as s3:PutObject, if one was.
	Permission string
	// Skipped is why the step was not taken.
	Skipped string
}

// Try makes each kind of call that a broker makes, with objects of its own in a new
// folder under the prefix, and removes them even if ctx ends. It creates no bucket.
// The largest object has size bytes, and goes in parts if those are over 5 MiB. Begin
// is told the name of each step before it is taken. Try fails only as [Open] does.
func Try(ctx context.Context, cfg Config, size int64, begin func(step string)) (Report, error) {
	b, err := Open(cfg)
	if err != nil {
		return Report{}, err
	}
	defer b.Close()
	return b.try(ctx, size, begin), nil
}

// trial is the state of a Try, which has its Bucket to itself.
type trial struct {
	*Bucket
	service service // nil for a directory
	report  Report

	dir          string
	size         int64 // of the large object
	content      pattern
	createsLater bool // a broker may create the bucket

	// halted is why no further step is taken. The other two are why nothing is
	// stored, and no upload begun: it could not be removed again.
	halted, undeletable, unabortable string
	touched                          []string         // the keys that may exist
	stored                           map[string]int64 // the sizes of those that do
	begun                            bool             // an upload may be unfinished
	upload                           Upload           // one that is; zero if there is none
	versioning                       string
}

func (b *Bucket) try(ctx context.Context, size int64, begin func(string)) Report {
	t := &trial{
		Bucket: b, report: Report{URL: b.String()}, dir: "firn-check-" + rand.Text() + "/",
		size: size, content: newPattern(size), createsLater: b.cfg.CreateBucket, stored: map[string]int64{},
	}
	b.cfg.CreateBucket, b.partSize = false, min(b.partSize, max(size/2, smallestPart))

	calls, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(interruptGrace, cancel) })()
	for _, plan := range t.plan() {
		if ctx.Err() != nil {
			t.halted = "the check was interrupted"
		}
		step := Step{Name: plan.name, Skipped: t.halted}
		if step.Skipped == "" {
			begin(step.Name)
			t.settle(&step, plan.run(calls, &step))
		}
		t.report.Steps = append(t.report.Steps, step)
	}
	if t.service != nil && t.halted == "" && ctx.Err() == nil {
		t.readRules(calls)
	}
	t.cleanUp(context.WithoutCancel(ctx))
	if b.keyring != nil {
		t.report.Credentials = string(b.keyring.source())
	}
	return t.report
}

// skip is the error of a step that cannot be taken.
type skip string

func (s skip) Error() string { return string(s) }

// misdeed is the error of a call that succeeded with a wrong result.
type misdeed string

func (m misdeed) Error() string { return string(m) }

// denial is a call's refusal for want of a permission.
type denial struct {
	error
	action, resource string
}

func denied(err error) bool { return refusedWith(err, codeAccessDenied) && !concernsKey(err) }

// needs marks err, if it is a denial, with the action that its call takes.
func (t *trial) needs(action string, err error) error {
	if !denied(err) {
		return err
	}
	resource := "arn:aws:s3:::" + t.loc.bucket
	switch action {
	case actionList:
		resource += " for the prefix " + t.loc.prefix + "*"
	case actionListUploads:
	default:
		resource += "/" + t.loc.prefix + "*"
	}
	// Amazon does not always say that it is the key that was denied.
	if t.cfg.Encryption == encryptKMS && (action == actionPut || action == actionGet) {
		resource += ", and kms:GenerateDataKey and kms:Decrypt on the key"
	}
	return denial{err, action, resource}
}

// settle puts a step's error into words, and halts the trial if no later step could do better.
func (t *trial) settle(step *Step, err error) {
	if err == nil {
		return
	}
	*step = Step{Name: step.Name}
	reason, skipped := errors.AsType[skip](err)
	d, isDenial := errors.AsType[denial](err)
	key, isKeyFault := errors.AsType[keyFault](err)
	_, isMisdeed := errors.AsType[misdeed](err)
	switch {
	case skipped:
		step.Skipped = string(reason)
	case errors.Is(err, context.Canceled):
		step.Skipped = "the check was interrupted"
	case isDenial:
		step.Permission = d.action
		step.Err = fmt.Errorf("the credentials lack %s: grant it on %s (%w)", d.action, d.resource, d.error)
	case step.Name == stepProbe:
		step.Err, step.Permission, t.halted = err, key.action, "the probe failed"
	case isKeyFault, errors.Is(err, errNotEncrypted):
		step.Err, step.Permission, t.halted = err, key.action, "encryption failed"
	case isMisdeed:
		step.Err = fmt.Errorf("%w: Firn cannot rely on this store, or on a proxy before it", err)
	case errors.Is(err, syscall.ENOSPC):
		step.Err = fmt.Errorf("the disk is too full: free some space (%w)", err)
	case t.service == nil:
		step.Err = fmt.Errorf("the directory cannot be used: check its disk and its permissions (%w)", err)
	case refusedWith(err, "NotImplemented"):
		step.Err = fmt.Errorf("the store lacks a call that Firn needs: use another (%w)", err)
	default:
		if step.Err = fmt.Errorf("%s (%w)", t.diagnose(err), err); passing(err) {
			t.halted = "the store is failing"
		}
	}
}

func (t *trial) warnf(format string, args ...any) {
	t.report.Warnings = append(t.report.Warnings, fmt.Sprintf(format, args...))
}

// ask makes a request of the service.
func (t *trial) ask(ctx context.Context, send func(context.Context) error) error {
	return t.request(ctx, opProbe, "", func(ctx context.Context, _ driver) error { return send(ctx) })
}

// borrowRoot moves the trial of a directory that does not exist to the one in which
// a broker would create it.
func (t *trial) borrowRoot(d *fileDriver) {
	missing := func() bool {
		_, err := os.Lstat(d.root)
		return errors.Is(err, fs.ErrNotExist)
	}
	for missing() {
		d.root = filepath.Dir(d.root)
	}
	if d.root != t.loc.bucket {
		t.report.Notes = append(t.report.Notes, t.loc.bucket+" does not exist yet, so "+d.root+" was tried in its place")
		t.loc.bucket = d.root
	}
}

// cleanUp removes what a failed or interrupted step has left.
func (t *trial) cleanUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, cleanUpTimeout)
	defer cancel()
	var faults []error
	if t.begun {
		t.abandoned.add(t.loc.prefix + t.dir + largeName)
		t.abandoned.add(t.loc.prefix + t.dir + unfinishedName)
		uploads, err := t.Unfinished(ctx, t.dir)
		if !denied(err) { // A failed Put aborts its own upload without a listing.
			faults = append(faults, err)
		}
		if t.upload.ID != "" && !slices.Contains(uploads, t.upload) {
			uploads = append(uploads, t.upload)
		}
		for _, upload := range uploads {
			faults = append(faults, t.Abort(ctx, upload))
		}
	}
	if err := errors.Join(append(faults, t.Delete(ctx, t.touched))...); err != nil {
		t.warnf("objects or unfinished uploads of the check may remain under %s/%s: delete them (%v)", t.Bucket, t.dir, err)
	}
	if slices.ContainsFunc(t.Stats().Requests, func(c RequestCount) bool {
		return c.Op == string(opPut) && c.Result == string(resultStalled) && c.Count > 0
	}) {
		t.warnf("a write moved no bytes for remote.storage.stall.timeout.ms and was cut off; if the store carries it out late, an object remains under %s/%s", t.Bucket, t.dir)
	}
	// A bucket whose versioning is suspended still keeps a marker of each deletion.
	if t.service != nil && (t.keepsVersions() || t.versioning != "") && t.undeletable == "" {
		t.purgeVersions(ctx)
	}
}
