# A raftbench suite. Run it with "raftbench run FILE"; --dry-run shows its trials first.
# Flags override RAFTBENCH_* variables, which override this file. Paths start from this file's folder.
#
# There is a trial for every combination of backends, workloads, scenarios, nodes, groups, rate, clients,
# connections, keys and value_size. Each of them takes one value or a list.

backends:                    # raftbench list backends
  - custom
  - etcdraft
  - dragonboat
  # - {name: etcdraft, as: no-prevote, options: {pre_vote: false}}

workloads:                   # raftbench list workloads; or the path of a YCSB file or a trace
  - mixed
  # - {name: mine, mix: {read: 9, update: 1}, distribution: zipfian, key_size: 16}
# keys: 10000                # for every workload; or give these two in a workload's entry
# value_size: 256

scenarios: [none, leader-crash]   # raftbench list scenarios
# faults:                    # added to every trial
#   - {do: pause, target: follower, at: 70%, for: 1s}
# nodes: 3                   # unset, it grows to what a scenario needs
# groups: 1                  # Raft groups, each on every node with a share of the keys
# reads: leader              # or any: at the client's nearest or assigned replica
# tls: true                  # unset, it is on when nodes listen beyond loopback

rate: 2000                   # operations a second; without it, a closed loop at full speed
# clients: 4096              # in flight: the size of a closed loop (64), or a cap under a rate (4096)
# connections: 64            # that the clients share: one each in a closed loop (at most 1024), or 64 under a rate
# arrival: poisson           # or constant
# rate_profile: {shape: ramp, peak: 4x}   # or steps, bursts; a ramp or steps may have bursts: {peak: 5x, every: 2s, for: 200ms}

duration: 10s                # or operations: 100000
warmup: 2s
timeout: 5s                  # an operation is given up after this
repeat: 1                    # six is the fewest that give a 95% interval
seed: 1
# sweep: {etcdraft.max_inflight: [16, 512]}   # a trial at each value of any setting or option

# check: true                # check every operation for linearizability
# keep_history: failed       # or always, never
# raft: {heartbeat: 50ms, election_timeout: 500ms, fsync: true, pack: false}
# snapshot: {every: 500000, keep: 50000, every_bytes: 256MiB, keep_bytes: 64MiB}
# regions: {table: aws, nodes: [us-east-1, us-east-2, us-west-2], clients: us-east-1}
# bft: {enabled: true, interval: 1s, action: observe}

# A trial that misses one of these fails, and the exit status is 1.
# thresholds: ["downtime < 2s", "errors < 0.1%"]
