# The suite of the section "Power loss" in scorecard.md: over 200 power losses of a node in each trial.
name: power-loss
backends: [custom, etcdraft, dragonboat, hashicorp]
workloads: mixed
keys: 400
value_size: 4KiB
rate: 300
duration: 104s
warmup: 200ms
raft: {heartbeat: 20ms, election_timeout: 150ms}
snapshot: {every: 500, keep: 50}
scenarios:
  - name: plain
    faults:
      - {do: power-loss, target: all, at: 200ms, every: 2s, for: 50ms}
      - {do: power-loss, target: random, at: 1700ms, every: 2s, for: 50ms}
      - {do: replace, target: random, at: 3s, every: 7300ms}
  - name: torn
    faults:
      - {do: power-loss, mode: torn, target: all, at: 200ms, every: 2s, for: 50ms}
      - {do: power-loss, mode: torn, target: random, at: 1700ms, every: 2s, for: 50ms}
      - {do: replace, target: random, at: 3s, every: 7300ms}
