# Faults at 64 Raft groups on the four libraries. Every trial must be ok: see groups.md.
backends: [custom, etcdraft, dragonboat, hashicorp]
workloads: ycsb-a
scenarios: [leader-crash, all-power-loss, replace-leader, corrupt-state, chaos]
groups: 64
keys: 2000
rate: 500
warmup: 500ms
duration: 6s
