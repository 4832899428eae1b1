GOLANGCI_VERSION := v2.15.0
GOLANGCI := .tools/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint
FUZZTIME ?= 10s

.PHONY: build test faults interop bench lint demo fuzz clean help

build: ## Build bin/stoker
	CGO_ENABLED=0 go build -trimpath -o bin/stoker ./cmd/stoker

# On Linux the race detector needs a C compiler.
test: ## Run every test with the race detector, on private Redis and MySQL servers
	@scripts/ensure.sh redis mysql cc
	go test -race -count=1 -timeout 15m ./...

faults: ## Run the fault suite
	@scripts/ensure.sh redis mysql
	go test -tags faults -count=1 -timeout 40m ./test/faults/...

interop: ## Lint the Java and Python examples and run them against the daemon
	@scripts/ensure.sh redis mysql java maven python
	scripts/interop.sh

bench: ## Measure Stoker beside its baselines; BENCH holds names and flags
	@scripts/ensure.sh redis mysql
	cd bench && go run . $(BENCH)

lint: $(GOLANGCI) ## Run go vet, golangci-lint and shellcheck
	@scripts/ensure.sh shellcheck
	go vet ./...
	$(GOLANGCI) run
	shellcheck scripts/*.sh .ci/run

demo: build ## Run Stoker on a sample shop and report what it did
	@scripts/ensure.sh redis mysql
	go run ./examples/demo

fuzz: ## Run each fuzz target for FUZZTIME
	scripts/fuzz.sh $(FUZZTIME)

clean: ## Remove the binary and the downloaded tools
	rm -rf bin dist .tools examples/java/target

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-8s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

$(GOLANGCI):
	CGO_ENABLED=0 GOBIN="$(CURDIR)/$(@D)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)
