# The tests' S3 clients have fixed keys and must never ask a cloud for others.
export AWS_EC2_METADATA_DISABLED := true
export PATH := $(CURDIR)/.tools/bin:$(PATH)

# Extra flags for go test, such as -race or -run=Kill, for the benchmark and
# for the cluster.
TESTFLAGS ?=
BENCHFLAGS ?=
CLUSTERFLAGS ?=

# What dist builds for, as in "linux/amd64 darwin/arm64". Empty means all four.
PLATFORMS ?=

# The first of the seeds that torture runs, and how many.
SEED ?= 1
SEEDS ?= 20

# At full size, packages take turns, each with as many tests at once as there are
# cores: a broker that is starved for seconds loses its lease.
FULL_TEST := FIRN_TEST_FULL=1 FIRN_TEST_NO_SKIP=1 .ci/go-test -count=1 -p=1

.PHONY: build dist cluster test test-full torture fuzz compat bench lint tools compat-tools docker-tools

# Builds ./firn.
build:
	CGO_ENABLED=0 go build -o firn ./cmd/firn

# Builds the last commit's release archives, and their checksums, into .build/dist.
dist:
	go run ./deploy/dist $(PLATFORMS)

# Runs three brokers until Ctrl-C. go run would not pass a SIGTERM on to them.
cluster: build
	CGO_ENABLED=0 go build -o .build/cluster ./deploy/local
	@exec .build/cluster $(CLUSTERFLAGS)

# Runs the short form of every test, and names those that lacked a tool.
test:
	.ci/go-test -parallel=4 -timeout=15m $(TESTFLAGS) ./...

# Runs every test at full size.
test-full: tools compat-tools docker-tools
	$(FULL_TEST) -timeout=90m $(TESTFLAGS) ./...

# Runs seeded, overlapping faults against real clusters, and shows them as they come.
torture: tools
	FIRN_TEST_FULL=1 FIRN_TEST_NO_SKIP=1 go test -v -count=1 -timeout=0 -run=Promise $(TESTFLAGS) ./integration/torture -seed=$(SEED) -seeds=$(SEEDS)

# Runs each fuzz target for FUZZTIME.
fuzz:
	.ci/fuzz $(TESTFLAGS)

# Runs other projects' clients and tools against Firn, at full size.
compat: tools compat-tools
	$(FULL_TEST) -timeout=60m -run='^Test(Client|KafkaTool)' $(TESTFLAGS) ./integration/...

# Measures Firn beside Apache Kafka.
bench: tools
	go run ./integration/bench $(BENCHFLAGS)

# As in build, so that the two share what they compile.
lint: export CGO_ENABLED := 0
# A cache that checkouts share would report one's findings, unfiltered, in another.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.build/lint
lint:
	go vet ./...
	env golangci-lint run ./...
	cd integration/compat/goclients && go vet ./... && golangci-lint run ./...
	cd integration/cluster/pods && go vet ./... && golangci-lint run ./...

# Installs MinIO, kcat, strace, promtool, Chromium, Apache Kafka and golangci-lint into .tools.
tools:
	.ci/install-tools

# Installs Kafka 2.4.1, Streams, Connect and the Python, Node and Go clients, and SeaweedFS.
compat-tools:
	.ci/install-tools compat

# Installs Docker's engine and Compose there too, for the test of compose.yaml.
docker-tools:
	.ci/install-tools docker
