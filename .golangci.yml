version: "2"

linters:
  default: standard
  enable:
    - asasalint
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errchkjson
    - errorlint
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - intrange
    - makezero
    - mirror
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - rowserrcheck
    - sloglint
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        # A program that imports only the root package links no driver.
        drivers:
          files: ["**/store/*.go", "**/store/memory/*.go", "**/store/internal/**", "**/recall/*.go", "!$test"]
          deny:
            - pkg: github.com/jackc/pgx
            - pkg: modernc.org/sqlite
    errcheck:
      exclude-functions:
        - (*database/sql.Tx).Rollback
        - (github.com/jackc/pgx/v5.Tx).Rollback
        - (*github.com/jackc/pgx/v5.Conn).Close
    errchkjson:
      check-error-free-encoding: false
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
    rules:
      - path: _test\.go
        linters: [errchkjson, gocognit, unparam]
      # These are the cores of the public field types, whose methods carry the comments.
      - path: internal/engine/state/(list|keyed|map|sum|reduced)\.go
        linters: [revive]
        text: should have comment

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
