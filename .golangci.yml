version: "2"
run:
  tests: true
linters:
  default: standard
  enable: [depguard, errorlint, misspell, unconvert]
  exclusions:
    presets: [std-error-handling]
  settings:
    depguard:
      rules:
        # Each group may import only what it lists. docs/architecture.md has the same order.
        cli:
          files: ["${base-path}/bench/cli/**", "!$test"]
          list-mode: lax
          deny: &project [{pkg: github.com/raftbench/raftbench/, desc: imports point down the table in docs/architecture.md}]
          allow:
            - github.com/raftbench/raftbench/backends$
            - github.com/raftbench/raftbench/bft
            - github.com/raftbench/raftbench/results
            - github.com/raftbench/raftbench/internal/
            - github.com/raftbench/raftbench/bench/
            - github.com/raftbench/raftbench/custom/sim
            - github.com/raftbench/raftbench/backends/backendtest
        # The controller.
        controller:
          files: ["${base-path}/bench/internal/trial/**", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/raftbench/raftbench/backends$
            - github.com/raftbench/raftbench/bft
            - github.com/raftbench/raftbench/results
            - github.com/raftbench/raftbench/internal/
            - github.com/raftbench/raftbench/bench/internal/
        # Decisions from results start no process.
        analysis:
          files: ["${base-path}/bench/internal/analysis/**", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/raftbench/raftbench/backends$
            - github.com/raftbench/raftbench/bft
            - github.com/raftbench/raftbench/results
            - github.com/raftbench/raftbench/internal/
            - github.com/raftbench/raftbench/bench/internal/exit
            - github.com/raftbench/raftbench/bench/internal/units
            - github.com/raftbench/raftbench/bench/internal/version
            - github.com/raftbench/raftbench/bench/internal/analysis/
            - github.com/raftbench/raftbench/bench/internal/suite
            - github.com/raftbench/raftbench/bench/internal/trial/fault
            - github.com/raftbench/raftbench/bench/internal/trial/system$
        # A suite is checked against the faults' definitions.
        suite:
          files: ["${base-path}/bench/internal/suite/**", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/raftbench/raftbench/backends$
            - github.com/raftbench/raftbench/bft
            - github.com/raftbench/raftbench/results
            - github.com/raftbench/raftbench/internal/
            - github.com/raftbench/raftbench/bench/internal/exit
            - github.com/raftbench/raftbench/bench/internal/units
            - github.com/raftbench/raftbench/bench/internal/version
            - github.com/raftbench/raftbench/bench/internal/suite/
            - github.com/raftbench/raftbench/bench/internal/trial/fault
            - github.com/raftbench/raftbench/bench/internal/replica/wire
        # Faults and the system's interfaces stand below the suite.
        faults:
          files: ["${base-path}/bench/internal/trial/fault/**", "${base-path}/bench/internal/trial/system/*.go", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/raftbench/raftbench/backends$
            - github.com/raftbench/raftbench/bft
            - github.com/raftbench/raftbench/results
            - github.com/raftbench/raftbench/internal/
            - github.com/raftbench/raftbench/bench/internal/exit
            - github.com/raftbench/raftbench/bench/internal/units
            - github.com/raftbench/raftbench/bench/internal/version
            - github.com/raftbench/raftbench/bench/internal/machine/
            - github.com/raftbench/raftbench/bench/internal/trial/system$
        # A load generator writes histories and speaks the client protocol.
        generator:
          files: ["${base-path}/bench/internal/generator/**", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/raftbench/raftbench/backends$
            - github.com/raftbench/raftbench/bft
            - github.com/raftbench/raftbench/results
            - github.com/raftbench/raftbench/internal/
            - github.com/raftbench/raftbench/bench/internal/exit
            - github.com/raftbench/raftbench/bench/internal/units
            - github.com/raftbench/raftbench/bench/internal/version
            - github.com/raftbench/raftbench/bench/internal/generator/
            - github.com/raftbench/raftbench/bench/internal/machine/
            - github.com/raftbench/raftbench/bench/internal/analysis/check
            - github.com/raftbench/raftbench/bench/internal/replica/wire
        # A node.
        replica:
          files: ["${base-path}/bench/internal/replica/**", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/raftbench/raftbench/backends$
            - github.com/raftbench/raftbench/bft
            - github.com/raftbench/raftbench/results
            - github.com/raftbench/raftbench/internal/
            - github.com/raftbench/raftbench/bench/internal/exit
            - github.com/raftbench/raftbench/bench/internal/units
            - github.com/raftbench/raftbench/bench/internal/version
            - github.com/raftbench/raftbench/bench/internal/replica/
            - github.com/raftbench/raftbench/bench/internal/machine/
        # An agent.
        machine:
          files: ["${base-path}/bench/internal/machine/**", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/raftbench/raftbench/backends$
            - github.com/raftbench/raftbench/bft
            - github.com/raftbench/raftbench/results
            - github.com/raftbench/raftbench/internal/
            - github.com/raftbench/raftbench/bench/internal/exit
            - github.com/raftbench/raftbench/bench/internal/units
            - github.com/raftbench/raftbench/bench/internal/version
            - github.com/raftbench/raftbench/bench/internal/machine/
        # What all of bench shares, and the public formats.
        leaves:
          files: ["${base-path}/bench/internal/exit/**", "${base-path}/bench/internal/units/**", "${base-path}/bench/internal/version/**", "${base-path}/bench/internal/analysis/check/**", "${base-path}/results/**", "${base-path}/workloads/**", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/raftbench/raftbench/backends$
            - github.com/raftbench/raftbench/bft
            - github.com/raftbench/raftbench/results
            - github.com/raftbench/raftbench/internal/
        # Adapters know nothing of the harness.
        adapters:
          files: ["${base-path}/backends/**", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/raftbench/raftbench/backends
            - github.com/raftbench/raftbench/custom$
            - github.com/raftbench/raftbench/internal/
        # The libraries stand alone.
        libraries:
          files: ["${base-path}/custom/**", "${base-path}/bft/**", "${base-path}/internal/**", "!${base-path}/internal/authority/**", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/raftbench/raftbench/custom
            - github.com/raftbench/raftbench/internal/
        # The authority issues the credentials that adapters take.
        authority:
          files: ["${base-path}/internal/authority/**", "!$test"]
          list-mode: lax
          deny: *project
          allow:
            - github.com/raftbench/raftbench/backends$
            - github.com/raftbench/raftbench/internal/authority
        # Nothing above the system's interfaces knows which kinds there are.
        kinds-of-system:
          files: ["$all", "!${base-path}/bench/internal/trial/system/**", "!$test"]
          deny:
            - {pkg: github.com/raftbench/raftbench/bench/internal/trial/system/embedded, desc: go through package system}
            - {pkg: github.com/raftbench/raftbench/bench/internal/trial/system/managed, desc: go through package system}
            - {pkg: github.com/raftbench/raftbench/bench/internal/trial/system/attached, desc: go through package system}
            - {pkg: github.com/raftbench/raftbench/bench/internal/trial/system/cluster, desc: go through package system}
formatters:
  enable: [gofmt]
