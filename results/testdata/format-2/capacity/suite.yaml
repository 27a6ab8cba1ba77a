# The effective settings of a run. "raftbench run" on this file repeats it.
format: 2
name: capacity
seed: 1
backends:
  - name: noop
    options: {max_rate: 500, snapshot_stall_ms: 0}
workloads: write
keys: 100
scenarios: none
nodes: 3
groups: 1
reads: leader
rate: 1000
clients: 256
connections: 4
arrival: constant
duration: 400ms
repeat: 1
warmup: 0s
timeout: 5s
retry_after: 250ms
leader: 1
check: true
keep_history: failed
raft: {heartbeat: 50ms, election_timeout: 500ms, fsync: true, pack: false}
snapshot: {every: 500000, keep: 50000, every_bytes: 256MiB, keep_bytes: 64MiB}
bft: {enabled: true, interval: 1s, action: observe}
