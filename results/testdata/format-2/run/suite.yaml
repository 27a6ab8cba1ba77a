# The effective settings of a run. "raftbench run" on this file repeats it.
format: 2
name: stored
seed: 1
backends:
  - name: custom
    options: {check_quorum: true, pre_vote: true}
workloads: mixed
keys: 100
scenarios: [none, leader-crash]
nodes: 3
groups: 2
reads: leader
rate: 100
clients: 4096
connections: 4
arrival: constant
duration: 4s
repeat: 1
warmup: 0s
timeout: 5s
retry_after: 250ms
leader: 1
check: true
keep_history: always
raft: {heartbeat: 50ms, election_timeout: 500ms, fsync: true, pack: false}
snapshot: {every: 500000, keep: 50000, every_bytes: 256MiB, keep_bytes: 64MiB}
bft: {enabled: true, interval: 1s, action: observe}
thresholds: p99<5s
