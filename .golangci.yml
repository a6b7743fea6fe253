version: "2"
linters:
  default: none
  enable:
    - bodyclose
    - depguard
    - errcheck
    - errorlint
    - exhaustive
    - gocritic
    - govet
    - modernize
    - nilerr
    - noctx
    - revive
    - staticcheck
    - thelper
    - unparam
    - unused
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    depguard:
      rules:
        locks-know-only-locks:
          files: ["**/internal/lock/**", "!$test", "!**/locktest/**", "!**/redistest/**"]
          list-mode: lax
          allow: [shop/internal/lock$, shop/internal/lock/keylock$, shop/internal/lock/queuelock$, shop/internal/lock/redisconn$, shop/internal/lock/redislock$, shop/internal/postgres$]
          deny: [{pkg: shop/, desc: a lock imports only what locks share and its own client}]
        stock-is-below-order:
          files: ["**/internal/stock/**", "**/internal/guard/**", "!$test"]
          deny: [{pkg: shop/internal/order}, {pkg: shop/internal/api}]
        scheduling-does-no-io:
          files: ["**/internal/schedule/**", "!$test"]
          deny: [{pkg: shop/}, {pkg: net}, {pkg: os}]
        order-is-below-api:
          files: ["**/internal/order/**"]
          deny: [{pkg: shop/internal/api}]
        only-cmd-knows-backends:
          files: ["**/internal/api/**", "**/internal/order/**", "**/internal/guard/**", "**/internal/stock/**", "!$test"]
          deny: [{pkg: shop/internal/lock/}]
        the-judge-stands-outside:
          files: ["**/loadtest/**"]
          list-mode: lax
          allow: [shop/internal/stack]
          deny: [{pkg: shop/internal/, desc: the load test imports none of the code that it judges}]
        peers-stay-out-of-shop:
          files: ["!**/loadtest/bench/**"]
          deny: [{pkg: github.com/go-redsync}, {pkg: go.etcd.io/etcd/client/v3/concurrency}]
  exclusions:
    presets: [std-error-handling]
    rules:
      - {path: _test\.go, linters: [errcheck], text: Release}
formatters:
  enable: [gofumpt]
  settings:
    gofumpt:
      module-path: shop
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
