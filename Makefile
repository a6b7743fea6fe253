# Flags go in ARGS: make demo ARGS='--scenarios all'

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
BUILD := go build -ldflags '-s -w -X main.version=$(VERSION)'
LINTER := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

# The race detector watches everything but the ZooKeeper client, which races on lastZxid when it restores
# watches after a reconnect (go-zookeeper/zk, pull request 35). No waiter here listens to a watch past a disconnect.
RACE := -race -gcflags=github.com/go-zookeeper/zk=-race=false

.PHONY: demo soak up build servers test lint bench patroni pictures dist

demo: servers build
	bin/shop demo $(ARGS)

soak: servers build
	bin/shop soak $(ARGS)

up: servers build
	bin/shop up $(ARGS)

build:
	$(BUILD) -o bin/shop ./cmd/shop

servers:
	@scripts/install-servers

# The instances that the tests start have the race detector too. Most tests wait on leases, hence -parallel.
# With -p 3 the locks' suites end while cmd/shop still runs its tests one by one. Later it fills the machine, and short leases would run out.
test:
	@scripts/install-servers test
	go build $(RACE) -o bin/shop-race ./cmd/shop
	GORACE=atexit_sleep_ms=0 SHOP_TEST_BINARY='$(CURDIR)/bin/shop-race' go test $(RACE) -vet=off -count=1 -p 3 -parallel 12 -timeout 30m $(ARGS) ./...

# With -race, lint and test share one compilation of their dependencies.
lint:
	go vet -race ./...
	GOBIN='$(CURDIR)/bin' go install -ldflags '-s -w' $(LINTER)
	GOFLAGS="$$(go env GOFLAGS) -race" bin/golangci-lint run ./...

bench: servers build
	go build -o bin/bench ./loadtest/bench
	bin/bench run --shop bin/shop $(ARGS)

# Sells through a switchover and a failover. It needs Debian's patroni and python3-etcd.
patroni: servers
	go test ./cmd/shop -run '^$$' -bench Patroni -benchtime 1x $(ARGS)

# Remakes the pictures in docs/, that of the report from the results of the last make demo.
pictures: build
	SHOP_TEST_BINARY='$(CURDIR)/bin/shop' SHOP_RESULTS='$(abspath $(or $(SHOP_RESULTS),results))' go test -tags pictures -count=1 -run Picture ./cmd/shop

# For one platform: make dist GOOS=linux GOARCH=amd64
dist:
	@scripts/dist '$(VERSION)'
