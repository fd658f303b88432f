version: "2"

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - godox
    - intrange
    - makezero
    - misspell
    - nolintlint
    - predeclared
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    # Imports point one way: cmd > broker > retention > tier > protocol.
    depguard:
      rules:
        protocol:
          files: ["${base-path}/protocol/**"]
          deny:
            - { pkg: github.com/firn/firn/tier, desc: protocol lies below tier }
            - { pkg: github.com/firn/firn/retention, desc: protocol lies below retention }
            - { pkg: github.com/firn/firn/broker, desc: protocol lies below broker }
        tier:
          files: ["${base-path}/tier/**"]
          deny:
            - { pkg: github.com/firn/firn/retention, desc: tier lies below retention }
            - { pkg: github.com/firn/firn/broker, desc: tier lies below broker }
        retention:
          files: ["${base-path}/retention/**"]
          deny:
            - { pkg: github.com/firn/firn/broker, desc: retention lies below broker }
        below-broker:
          files: ["${base-path}/protocol/**", "${base-path}/tier/**", "${base-path}/retention/**"]
          deny:
            - { pkg: go.etcd.io, desc: only the broker knows of etcd }
            - { pkg: github.com/prometheus, desc: statistics go up as plain values }
    errcheck:
      exclude-functions:
        - (io.Closer).Close
    govet:
      enable: [nilness, unusedwrite]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-keys-type
        - name: dot-imports
        - name: early-return
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: file-length-limit
          arguments: [{ max: 500 }]
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: unreachable-code
        - name: use-any
        - name: var-declaration
        - name: var-naming
  exclusions:
    presets: [std-error-handling] # Close, Flush, printing and os.Remove

formatters:
  enable: [gofmt, goimports]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
