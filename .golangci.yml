version: "2"

run:
  build-tags: [faults, guides, install, interop, page, promtool, soak, systemd]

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
        # No layer imports from a higher one. docs/architecture.md draws the layers.
        below-the-commands:
          files:
            - "!$test"
            - "${base-path}/internal/{observe,engine,config}/**"
          deny:
            - { pkg: github.com/cache-stoker/stoker/internal/cli/, desc: it stands above this package }
            - { pkg: github.com/cache-stoker/stoker/internal/daemon, desc: it stands above this package }
        below-the-reports:
          files:
            - "!$test"
            - "${base-path}/internal/{engine,config}/**"
          deny:
            - { pkg: github.com/cache-stoker/stoker/internal/observe, desc: it stands above this package }
        below-the-wiring:
          files:
            - "!$test"
            - "!${base-path}/internal/{cli,daemon,observe,engine,config,testenv}/**"
            - "${base-path}/{bloomsync,client,hotkey,internal,prewarm,refresher,scanner}/**"
          deny:
            - { pkg: github.com/cache-stoker/stoker/internal/cli/, desc: it stands above this package }
            - { pkg: github.com/cache-stoker/stoker/internal/daemon, desc: it stands above this package }
            - { pkg: github.com/cache-stoker/stoker/internal/observe, desc: it stands above this package }
            - { pkg: github.com/cache-stoker/stoker/internal/engine, desc: it stands above this package }
            - { pkg: github.com/cache-stoker/stoker/internal/config, desc: it stands above this package }
        only-the-wiring-knows-sql:
          files:
            - "!$test"
            - "!${base-path}/internal/{cli,engine,config,source,testenv}/**"
            - "${base-path}/{bloomsync,client,hotkey,internal,prewarm,refresher,scanner}/**"
          deny:
            - { pkg: github.com/cache-stoker/stoker/internal/source/sqldb, desc: work through package source }
            - { pkg: github.com/cache-stoker/stoker/internal/source/catalog, desc: work through package source }
            - { pkg: github.com/cache-stoker/stoker/internal/source/database, desc: work through package source }
        few-know-which-database:
          files:
            - "!$test"
            - "!${base-path}/internal/{cli,config,testenv}/**"
            - "!${base-path}/internal/source/{database,mysql,postgres}/**"
            - "${base-path}/{bloomsync,client,hotkey,internal,prewarm,refresher,scanner}/**"
          deny:
            - { pkg: github.com/cache-stoker/stoker/internal/source/mysql, desc: go through source/database }
            - { pkg: github.com/cache-stoker/stoker/internal/source/postgres, desc: go through source/database }
        only-the-engine-joins-the-workers:
          files:
            - "!$test"
            - "!${base-path}/internal/{cli,observe,engine}/**"
            - "${base-path}/{bloomsync,client,hotkey,internal,prewarm,refresher,scanner}/**"
          list-mode: lax
          allow:
            - github.com/cache-stoker/stoker/internal/worker/timers # the scanner sets them
          deny:
            - { pkg: github.com/cache-stoker/stoker/bloomsync, desc: go through the engine }
            - { pkg: github.com/cache-stoker/stoker/hotkey, desc: go through the engine }
            - { pkg: github.com/cache-stoker/stoker/prewarm, desc: go through the engine }
            - { pkg: github.com/cache-stoker/stoker/refresher, desc: go through the engine }
            - { pkg: github.com/cache-stoker/stoker/scanner, desc: go through the engine }
            - { pkg: github.com/cache-stoker/stoker/internal/worker, desc: go through the engine }
        client:
          files:
            - "!$test"
            - "${base-path}/client/*.go"
            - "${base-path}/internal/{bloom/filter,clientsync,codec,entries,hotset,keyspace,redisconn,timing}/*.go"
          deny:
            - { pkg: github.com/hashicorp, desc: apps that use the client would link it }
            - { pkg: github.com/go-sql-driver, desc: apps that use the client would link it }
            - { pkg: github.com/jackc, desc: apps that use the client would link it }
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
