# The suite of the products' part of scorecard.md. It finds etcd and nats-server on PATH.
# Its trials are long because NATS takes 4 to 9 s to elect a leader, and etcd waits 5 s between changes of members.
name: scorecard-products
backends: [etcd, nats]
workloads: mixed
keys: 1000
rate: 100
duration: 20s
warmup: 500ms
scenarios:
  - none
  - leader-crash
  - follower-crash
  - rolling-restart
  - all-crash
  - leader-pause
  - grow
  - shrink
  - replace-leader
  - replace-all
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
  - crash-loop
  - leader-power-loss
  - all-power-loss
  - chaos
