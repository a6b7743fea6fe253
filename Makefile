VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
BUILD := go build -ldflags '-s -w -X main.version=$(VERSION)'
LINTER_VERSION := 2.12.2
LINTER_HOME := bin/golangci-lint-$(LINTER_VERSION)
LINTER := $(LINTER_HOME)/bin/golangci-lint

# The race detector watches all code except two libraries.
#
# The ZooKeeper client has a race (go-zookeeper/zk, pull request 35). It cannot harm shop, because no waiter here
# listens to a watch after a disconnect.
#
# etcd's server is built into shop for the local stack. Under the detector it would be too slow for the tests' short
# leases.
#
# With -l, no mutex code is inlined into these packages, so the detector still sees the order that their mutexes impose.
UNWATCHED := github.com/go-zookeeper/zk go.etcd.io/etcd/server/... go.etcd.io/raft/... go.etcd.io/bbolt/...
RACE := -race $(foreach packages,$(UNWATCHED),'-gcflags=$(packages)=-race=false -l')

.DEFAULT_GOAL := help
.PHONY: help demo recipes soak up loadtest build servers test-build test test-short test-random lint bench patroni pictures dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-11s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)
	@echo
	@echo "Targets that run servers first install those that are missing, and say which. That may call sudo."
	@echo "Flags go in ARGS: make demo ARGS='--scenarios all'"

demo: servers build ## Run a flash sale under every lock, and compare them
	bin/shop demo $(ARGS)

recipes: servers build ## Find what breaks each of twenty common ways to sell
	bin/shop check --recipes all $(ARGS)

soak: servers build ## Sell through random faults, and check the ledger
	bin/shop soak $(ARGS)

up: servers build ## Start a local stack and its dashboard
	bin/shop up $(ARGS)

loadtest: build ## Run a load test against the stack of make up
	bin/shop loadtest $(ARGS)

build: ## Build bin/shop
	$(BUILD) -o bin/shop ./cmd/shop

servers: ## Install PostgreSQL, Redis and ZooKeeper, if they are missing
	@scripts/install-servers

test-build: ## Build bin/shop-race, which the tests run
	go build $(RACE) -o bin/shop-race ./cmd/shop

# The instances that the tests start have the race detector too. Most tests wait on leases, hence -parallel.
# With -p 3 the locks' suites end while e2e still runs its serial tests. Its parallel tests then fill the machine,
# and beside them the suites' short leases would run out.
test: test-build ## Run all tests, against real servers
	@scripts/install-servers test
	GORACE=atexit_sleep_ms=0 SHOP_TEST_BINARY='$(CURDIR)/bin/shop-race' go test $(RACE) -vet=off -count=1 -p 3 -parallel 12 -timeout 30m $(ARGS) ./...

test-short: ## Run the tests that need no server and no browser
	go test -short $(ARGS) ./...

# make test draws the same cases every time. To repeat a failure of this target, pass the SEED that it printed.
SEED ?= $(shell date +%s)
PROPERTY_TESTS := ./internal/order ./internal/stock ./loadtest/internal/trace
test-random: servers ## Run the property tests on a fresh seed
	go test -count=1 $(PROPERTY_TESTS) -rapid.seed=$(SEED) -rapid.checks=2000
	go test -count=1 ./e2e -run RandomHistories -rapid.seed=$(SEED)

# With the same flags, lint and test share one compilation of their dependencies.
lint: $(LINTER) ## Run go vet and golangci-lint
	go vet $(RACE) ./...
	GOFLAGS="$$(go env GOFLAGS) $(RACE)" $(LINTER) run ./...

# Compiling the linter takes minutes, so those who have micromamba get conda-forge's build.
$(LINTER):
	if command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix '$(CURDIR)/$(LINTER_HOME)' --override-channels --channel conda-forge golangci-lint=$(LINTER_VERSION); \
	else \
		GOBIN='$(CURDIR)/$(@D)' go install -ldflags '-s -w' github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINTER_VERSION); \
	fi

bench: servers build ## Measure the figures in the manual
	go build -o bin/bench ./loadtest/bench
	bin/bench run --shop bin/shop $(ARGS)

# It needs Debian's patroni and python3-etcd.
patroni: servers ## Sell through a switchover and a failover under Patroni
	go test ./e2e -run '^$$' -bench Patroni -benchtime 1x $(ARGS)

# The report's picture is made from the results of the last make demo.
pictures: build ## Remake the pictures in docs/
	SHOP_TEST_BINARY='$(CURDIR)/bin/shop' SHOP_RESULTS='$(abspath $(or $(SHOP_RESULTS),results))' go test -tags pictures -count=1 -run Picture ./e2e

# For one platform: make dist GOOS=linux GOARCH=amd64
dist: ## Build the release archives in dist/
	@scripts/dist '$(VERSION)'
