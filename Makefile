GOLANGCI_VERSION := v2.15.0
GOLANGCI := .tools/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint
NFPM_VERSION := v2.48.0
NFPM := .tools/nfpm-$(NFPM_VERSION)/nfpm
FUZZTIME ?= 10s
SOAK ?= 0s
SEED ?= 0
FEEDS ?= binlog
PREFIX ?= /usr/local
ARCHES ?= amd64 arm64

.PHONY: build install dist test test-race test-recent-redis test-mysql test-postgres test-alerts test-guides test-page test-bench test-install test-systemd faults soak interop bench lint demo sandbox fuzz clean help

# -buildvcs has go record the tag or commit for `stoker version`, whatever GOFLAGS says.
build: ## Build bin/stoker
	CGO_ENABLED=0 go build -trimpath -buildvcs=auto -o bin/stoker ./cmd/stoker

# After `make build`, `sudo make install` needs no Go.
bin/stoker: $(wildcard $(shell git ls-files 2>/dev/null))
	$(MAKE) build

install: bin/stoker ## Install the binary, units, config and completions under DESTDIR and PREFIX
	PREFIX="$(PREFIX)" DESTDIR="$(DESTDIR)" scripts/install.sh

dist: build $(NFPM) ## Build Linux tarballs, .deb and .rpm packages in dist/
	scripts/dist.sh $(NFPM) $(ARCHES)

# Those under test/ wait longest, and so start first.
PACKAGES = $(shell go list ./test/...; go list ./... | grep -v /stoker/test/)

# Most tests wait for a server or a timer, so more run at once than two cores would get by default. make lint has go vet.
test: ## Run the tests on private Redis, MySQL and PostgreSQL servers
	@scripts/ensure.sh redis mysql postgres pgbouncer
	@go test -vet=off -count=1 -p 6 -parallel 4 -timeout 15m $(PACKAGES)

# The race detector would only slow these. The first start no goroutine. test/release starts the binary hundreds of
# times, to compare its output with a release's, and other suites race the same commands.
UNRACED = $(shell go list ./internal/codec ./internal/config/... ./internal/keyspace ./internal/cli/keypattern ./test/release)
# Likewise these tests, which read thousands of results, very large ones, or a million ids.
BULK = ^Test(ValuesAreWhatTheServers|RowsReadGrowWithTheKeys|RandomRowsAreEachListed|APageOfLargeValues|AMillionIDs)

test-race: ## Run them again with the race detector, which needs a C compiler on Linux
	@scripts/ensure.sh redis mysql postgres pgbouncer cc
	@GORACE=atexit_sleep_ms=0 go test -race -vet=off -count=1 -p 4 -parallel 4 -timeout 20m -skip '$(BULK)' $(filter-out $(UNRACED),$(PACKAGES))

test-recent-redis: ## Test what differs on a recent Redis: stop_after_idle, a failed shard, and fields with TTLs
	@scripts/ensure.sh mysql
	server=$$(scripts/server.sh redis) && STOKER_TEST_REDIS_SERVER=$$server go test -count=1 -run 'Idle|OneDeadShard|FieldsWithTTLs' ./test/rest ./client ./test/evidence

test-mysql: ## Test what differs on Oracle MySQL: Group Replication, semi-sync, switchovers and crashes
	@scripts/ensure.sh redis
	STOKER_TEST_MYSQL_SERVER=$$(scripts/server.sh mysql) && export STOKER_TEST_MYSQL_SERVER && \
		go -C test/faults test -tags faults -count=1 -timeout 20m -run 'TestCause|RefreshingAGroup' && \
		go test -count=1 -run 'AHugeEvent' ./internal/source/mysql/binlog

# The faults that concern the database. Those of Redis alone are left to make faults.
DATABASE_FAULTS = ^Test(Database|Follow|DaemonFrozen|Kill9InAPrewarm|Kill9Between)|^TestKill9$$/^(refresh|fill)_loaded

test-postgres: ## Run the database's faults and the soak on the installed PostgreSQL and on 18, and on 18 its other tests
	@STOKER_TEST_POSTGRES_SERVER= scripts/ensure.sh redis mysql postgres pgbouncer
	recent=$$(scripts/server.sh postgres) && for server in "" "$$recent"; do \
		export STOKER_TEST_POSTGRES_SERVER="$$server"; \
		go -C test/faults test -tags faults -count=1 -timeout 20m -postgres -run '$(DATABASE_FAULTS)' && \
		go -C test/soak test -tags soak -count=1 -timeout 20m -feeds wal,postgres-poll || exit; \
	done && go test -count=1 -skip '/^mysql$$' ./test/databases ./internal/source/postgres/...

test-alerts: ## Test the alert rules and the dashboard's queries with promtool
	@scripts/ensure.sh promtool
	go test -tags promtool -count=1 -run Promtool ./monitoring

test-guides: ## Run the guides' commands in the sandbox, and compare what they print
	go test -tags guides -count=1 -timeout 15m -run Guides ./test/manual

test-page: build ## Test the status page in headless Chromium, during the demo
	@scripts/ensure.sh redis mysql chromium
	go test -tags page -count=1 -timeout 15m ./test/page

test-bench: ## Run the benchmarks at a tiny size, to see that they work, and lint their Java
	@scripts/ensure.sh redis mysql postgres java maven
	cd bench && go test -count=1 -timeout 20m ./...

test-install: $(NFPM) ## Test the units, make install, the packages, go install, the image's files and the manifest
	@scripts/ensure.sh redis mysql systemd dpkg rpm
	go test -tags install -count=1 -timeout 20m ./test/install

test-systemd: ARCHES = amd64
test-systemd: dist ## Install the .deb under a live systemd, in a QEMU guest; the first run needs root
	@scripts/ensure.sh qemu mke2fs mmdebstrap
	scripts/guest.sh .tools/guest
	go test -tags systemd -count=1 -v -timeout 60m ./test/systemd

faults: ## Run the fault suite
	@scripts/ensure.sh redis mysql
	go -C test/faults test -tags faults -count=1 -timeout 40m

soak: ## Run two daemons through random changes and faults: one round, or as in SOAK=1h; SEED repeats a run; FEEDS=wal is PostgreSQL
	@scripts/ensure.sh redis mysql $(if $(findstring wal,$(FEEDS))$(findstring postgres,$(FEEDS)),postgres)
	go -C test/soak test -tags soak -count=1 -v -timeout 0 -soak $(SOAK) -seed $(SEED) -feeds $(FEEDS)

interop: ## Lint the Java and Python examples and run them against the daemon
	@scripts/ensure.sh redis mysql java maven python
	scripts/interop.sh

bench: ## Measure Stoker beside its baselines; BENCH='-rounds 1 backlog' chooses
	@scripts/ensure.sh redis mysql postgres java maven
	cd bench && go run . $(BENCH)

lint: $(GOLANGCI) ## Run go vet, golangci-lint and shellcheck
	@scripts/ensure.sh shellcheck
	go vet ./...
	$(GOLANGCI) run
	cd bench && go vet ./... && ../$(GOLANGCI) run
	shellcheck scripts/*.sh packaging/*.sh .ci/run

demo: build ## Run Stoker on a sample shop and report what it did; DEMO=-keep leaves it running
	@scripts/ensure.sh redis mysql
	go run ./examples/demo $(DEMO)

sandbox: build ## Open a shell on a sample shop's private servers, to follow the guides in
	@scripts/ensure.sh redis mysql
	@go run ./examples/demo -sandbox

fuzz: ## Run each fuzz target for FUZZTIME
	scripts/fuzz.sh $(FUZZTIME)

clean: ## Remove the binary and the downloaded tools
	rm -rf bin dist .tools examples/java/target

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-13s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

$(GOLANGCI):
	CGO_ENABLED=0 GOBIN="$(CURDIR)/$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

$(NFPM):
	CGO_ENABLED=0 GOBIN="$(CURDIR)/$(@D)" go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(NFPM_VERSION)
