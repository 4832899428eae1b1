version: "2"

run:
  build-tags: [faults, install, interop, page, promtool]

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
        workers:
          files:
            - "!$test"
            - "${base-path}/{bloomsync,hotkey,prewarm,refresher,scanner}/*.go"
            - "${base-path}/internal/{audit,restore}/*.go"
          deny:
            - { pkg: github.com/cache-stoker/stoker/bloomsync, desc: the wiring joins the workers }
            - { pkg: github.com/cache-stoker/stoker/hotkey, desc: the wiring joins the workers }
            - { pkg: github.com/cache-stoker/stoker/prewarm, desc: the wiring joins the workers }
            - { pkg: github.com/cache-stoker/stoker/refresher, desc: the wiring joins the workers }
            - { pkg: github.com/cache-stoker/stoker/scanner, desc: the wiring joins the workers }
            - { pkg: github.com/cache-stoker/stoker/internal/audit, desc: the wiring joins the workers }
            - { pkg: github.com/cache-stoker/stoker/internal/restore, desc: the wiring joins the workers }
            - { pkg: github.com/cache-stoker/stoker/internal/config, desc: the wiring joins the workers }
            - { pkg: github.com/cache-stoker/stoker/internal/engine, desc: the wiring joins the workers }
            - { pkg: github.com/cache-stoker/stoker/internal/daemon, desc: the wiring joins the workers }
        foundations:
          files:
            - "!$test"
            - "${base-path}/internal/{budget,census,entries,filter,fleet,hotset,jobs,keyfmt,keyspace,lease,loop,redisson,reports,source,store,tally}/*.go"
          deny:
            - { pkg: github.com/cache-stoker/stoker/bloomsync, desc: it stands on this package }
            - { pkg: github.com/cache-stoker/stoker/hotkey, desc: it stands on this package }
            - { pkg: github.com/cache-stoker/stoker/prewarm, desc: it stands on this package }
            - { pkg: github.com/cache-stoker/stoker/refresher, desc: it stands on this package }
            - { pkg: github.com/cache-stoker/stoker/scanner, desc: it stands on this package }
            - { pkg: github.com/cache-stoker/stoker/client, desc: it stands on this package }
            - { pkg: github.com/cache-stoker/stoker/internal/config, desc: it stands on this package }
            - { pkg: github.com/cache-stoker/stoker/internal/engine, desc: it stands on this package }
            - { pkg: github.com/cache-stoker/stoker/internal/daemon, desc: it stands on this package }
        client:
          files:
            - "!$test"
            - "${base-path}/client/*.go"
            - "${base-path}/internal/{entries,filter,hotset,keyfmt,keyspace,reports,store}/*.go"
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
