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
    - lll
    - modernize
    - nilerr
    - noctx
    - revive
    - staticcheck
    - thelper
    - unparam
    - unused
  settings:
    lll:
      line-length: 120
      tab-width: 4
    gocritic:
      enabled-checks: [initClause, sloppyReassign] # an if only declares what its condition tests
    exhaustive:
      default-signifies-exhaustive: true
    depguard:
      rules:
        locks-know-only-locks:
          files: ["**/internal/lock/**", "!$test", "!**/locktest/**", "!**/redistest/**"]
          list-mode: lax
          allow: [shop/internal/clock$, shop/internal/lock$, shop/internal/lock/keylock$, shop/internal/lock/queuelock$, shop/internal/lock/redisconn$, shop/internal/lock/redislock$, shop/internal/postgres$]
          deny: [{pkg: shop/, desc: a lock imports only what locks share and its own client}]
        rules-and-batching-do-no-io:
          files: ["**/internal/stock/**", "**/internal/order/**", "**/internal/batch/**", "!$test"]
          list-mode: lax
          allow: [shop/internal/stock$]
          deny: [{pkg: shop/}, {pkg: net}, {pkg: os}, {pkg: sync}, {pkg: context}, {pkg: github.com/jackc}]
        storage-is-below-the-engine:
          files: ["**/internal/store/**", "**/internal/guard/**", "!$test"]
          deny: [{pkg: shop/internal/engine}, {pkg: shop/internal/batch}, {pkg: shop/internal/api}]
        the-engine-has-no-sql:
          files: ["**/internal/engine/**", "**/internal/guard/**", "**/internal/api/**", "!$test"]
          deny: [{pkg: github.com/jackc}, {pkg: shop/internal/lock/, desc: only cmd/shop knows the backends}]
        the-judge-stands-outside:
          files: ["**/loadtest/**"]
          list-mode: lax
          allow: [shop/internal/clock$]
          deny: [{pkg: shop/internal/, desc: the load test imports none of the code that it judges}]
        the-service-does-not-know-the-lab:
          files:
            - "**/cmd/shop/*.go"
            - "!$test"
            # These are the lab's commands, and what they share.
            - "!**/cmd/shop/{check,commandline,demo,help,labstrategies,loadtest,main,report,soak,up,workload}.go"
          deny: [{pkg: shop/loadtest, desc: the lab learns of the service only by running it}]
        recipes-stand-alone:
          files: ["**/loadtest/recipes/**", "!$test"]
          deny: [{pkg: shop/, desc: a recipe is code to take home and knows nothing of the check}]
        peers-stay-out-of-shop:
          files: ["!**/loadtest/bench/**", "!**/loadtest/recipes/**"]
          deny: [{pkg: github.com/go-redsync}, {pkg: github.com/bsm/redislock}, {pkg: go.etcd.io/etcd/client/v3/concurrency}]
  exclusions:
    presets: [std-error-handling]
    rules:
      - {path: loadtest/recipes/, linters: [errcheck], source: "defer .*(Unlock|Release)"}
      - {path: _test\.go, linters: [errcheck], text: Release}
formatters:
  enable: [gofumpt]
  settings:
    gofumpt:
      module-path: shop
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
