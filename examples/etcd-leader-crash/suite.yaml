# What does a leader crash cost on my etcd? It starts the etcd on PATH. Set the timers to those of your cluster.
name: etcd-leader-crash
backends: [etcd]
workloads: [mixed]
scenarios: [none, leader-crash]
keys: 1000
rate: 1000
duration: 12s
warmup: 1s
repeat: 3
raft: {heartbeat: 100ms, election_timeout: 1s} # etcd's own defaults
