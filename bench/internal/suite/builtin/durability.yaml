# Power losses, plain and torn, across snapshots and membership changes
workloads: mixed
rate: 1000
duration: 10s
warmup: 1s
scenarios:
  - leader-power-loss
  - all-power-loss
  - torn-power-loss
  - power-loss-loop
