# The suite of scorecard.md.
name: scorecard
backends:
  - custom
  - etcdraft
  - {name: etcdraft, as: etcdraft-sync-storage, options: {async_storage: false}}
  - dragonboat
  - hashicorp
workloads: mixed
keys: 1000
rate: 2000
duration: 8s
warmup: 500ms
scenarios:
  - none
  - leader-crash
  - follower-crash
  - rolling-restart
  - all-crash
  - leader-power-loss
  - all-power-loss
  - leader-pause
  - snapshot-catch-up
  - grow
  - shrink
  - replace-leader
  - replace-all
  - join-after-compaction
  - reconfigure-under-crash
  - removed-returns
  - leader-isolated
  - follower-isolated
  - one-way
  - chained
  - quorum-loss
  - constrained-election
  - slow-follower
  - leader-disk-stall
  - disk-error
  - chaos
  - corrupt-state
  - equivocate
  - late-node
  - two-corrupt
