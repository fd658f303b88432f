# The tests' S3 clients have fixed keys and must never ask a cloud for others.
export AWS_EC2_METADATA_DISABLED := true
export PATH := $(CURDIR)/.tools/bin:$(PATH)

# Extra flags for go test, such as -race or -run=Kill, and for the benchmark.
TESTFLAGS ?=
BENCHFLAGS ?=

.PHONY: build test test-full compat bench lint tools

# Builds ./firn.
build:
	CGO_ENABLED=0 go build -o firn ./cmd/firn

# Runs the short form of every test, and names those that lacked a tool.
test:
	.ci/go-test -parallel=4 -timeout=15m $(TESTFLAGS) ./...

# Runs every test at full size.
test-full: tools
	FIRN_TEST_FULL=1 FIRN_TEST_NO_SKIP=1 .ci/go-test -count=1 -timeout=90m $(TESTFLAGS) ./...

# Runs other projects' clients and tools against Firn, at full size.
compat: tools
	FIRN_TEST_FULL=1 FIRN_TEST_NO_SKIP=1 .ci/go-test -count=1 -timeout=60m -run='^Test(Client|KafkaTool)' $(TESTFLAGS) ./integration/...

# Measures Firn beside Apache Kafka.
bench: tools
	go run ./integration/bench $(BENCHFLAGS)

lint:
	go vet ./...
	env golangci-lint run ./...

# Installs MinIO, kcat, strace, Apache Kafka and golangci-lint into .tools.
tools:
	.ci/install-tools
