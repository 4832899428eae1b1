version: "2"

run:
  build-tags: [faults, guides, install, interop, page, promtool]

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - rowserrcheck
    - sqlclosecheck
    - unconvert
    - unparam
  settings:
    depguard:
      rules:
        # The workers and everything below them. docs/architecture.md draws the layers.
        below-the-engine:
          files:
            - "!$test"
            - "!${base-path}/internal/source/mysql/binlog/*.go"
            - "${base-path}/{bloomsync,client,hotkey,prewarm,refresher,scanner}/*.go"
            - "${base-path}/internal/{bloom,clientsync,codec,coord,entries,hotset,judge,keyspace,redisconn,source,worker}/**"
            - "${base-path}/internal/{observe/health,observe/hitrate,cli/human,cli/terminal}/*.go"
          list-mode: lax
          allow:
            - github.com/cache-stoker/stoker/internal/source/mysql/reads # text only; it has no driver
          deny:
            - { pkg: github.com/cache-stoker/stoker/bloomsync, desc: only the engine joins the workers }
            - { pkg: github.com/cache-stoker/stoker/hotkey, desc: only the engine joins the workers }
            - { pkg: github.com/cache-stoker/stoker/prewarm, desc: only the engine joins the workers }
            - { pkg: github.com/cache-stoker/stoker/refresher, desc: only the engine joins the workers }
            - { pkg: github.com/cache-stoker/stoker/scanner, desc: only the engine joins the workers }
            - { pkg: github.com/cache-stoker/stoker/internal/worker/audit, desc: only the engine joins the workers }
            - { pkg: github.com/cache-stoker/stoker/internal/worker/follow, desc: only the engine joins the workers }
            - { pkg: github.com/cache-stoker/stoker/internal/worker/evidence, desc: only the engine joins the workers }
            - { pkg: github.com/cache-stoker/stoker/internal/worker/restore, desc: only the engine joins the workers }
            - { pkg: github.com/cache-stoker/stoker/internal/config, desc: it stands above this package }
            - { pkg: github.com/cache-stoker/stoker/internal/engine, desc: it stands above this package }
            - { pkg: github.com/cache-stoker/stoker/internal/daemon, desc: it stands above this package }
            - { pkg: github.com/cache-stoker/stoker/internal/observe/status, desc: it stands above this package }
            - { pkg: github.com/cache-stoker/stoker/internal/observe/metrics, desc: it stands above this package }
            - { pkg: github.com/cache-stoker/stoker/internal/observe/page, desc: it stands above this package }
            - { pkg: github.com/cache-stoker/stoker/internal/cli/check, desc: it stands above this package }
            - { pkg: github.com/cache-stoker/stoker/internal/cli/infer, desc: it stands above this package }
            - { pkg: github.com/cache-stoker/stoker/internal/source/mysql, desc: work through package source }
        engine:
          files:
            - "!$test"
            - "${base-path}/internal/engine/*.go"
          deny:
            - { pkg: github.com/cache-stoker/stoker/internal/daemon, desc: it stands above the engine }
            - { pkg: github.com/cache-stoker/stoker/internal/observe/status, desc: it stands above the engine }
            - { pkg: github.com/cache-stoker/stoker/internal/observe/metrics, desc: it stands above the engine }
            - { pkg: github.com/cache-stoker/stoker/internal/observe/page, desc: it stands above the engine }
            - { pkg: github.com/cache-stoker/stoker/internal/cli/check, desc: it stands above the engine }
            - { pkg: github.com/cache-stoker/stoker/internal/cli/infer, desc: it stands above the engine }
        daemon:
          files:
            - "!$test"
            - "${base-path}/internal/daemon/*.go"
          deny:
            - { pkg: github.com/cache-stoker/stoker/bloomsync, desc: the engine runs the workers }
            - { pkg: github.com/cache-stoker/stoker/hotkey, desc: the engine runs the workers }
            - { pkg: github.com/cache-stoker/stoker/prewarm, desc: the engine runs the workers }
            - { pkg: github.com/cache-stoker/stoker/refresher, desc: the engine runs the workers }
            - { pkg: github.com/cache-stoker/stoker/scanner, desc: the engine runs the workers }
            - { pkg: github.com/cache-stoker/stoker/internal/worker/audit, desc: the engine runs the workers }
            - { pkg: github.com/cache-stoker/stoker/internal/worker/follow, desc: the engine runs the workers }
            - { pkg: github.com/cache-stoker/stoker/internal/worker/restore, desc: the engine runs the workers }
        client:
          files:
            - "!$test"
            - "${base-path}/client/*.go"
            - "${base-path}/internal/{bloom/filter,clientsync,codec,entries,hotset,keyspace,redisconn,worker/backoff,worker/periodic}/*.go"
          deny:
            - { pkg: github.com/hashicorp, desc: apps that use the client would link it }
            - { pkg: github.com/go-sql-driver, desc: apps that use the client would link it }
            - { pkg: github.com/jmoiron, desc: apps that use the client would link it }
            - { pkg: github.com/prometheus, desc: apps that use the client would link it }
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments:
            - allowTypesBefore: "*testing.T,*testing.B,testing.TB"
        - name: context-keys-type
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: indent-error-flow
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: var-naming
    rowserrcheck:
      packages:
        - github.com/jmoiron/sqlx
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/cache-stoker/stoker

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
