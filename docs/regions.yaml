# Clients in three regions, reading at the leader and then at the nearest replica: see regions.md.
backends: [custom, etcdraft, dragonboat]
workloads: ycsb-b
rate: 600
connections: 3
duration: 3s
warmup: 500ms
repeat: 3
sweep: {reads: [leader, any]}
regions:
  table: aws
  nodes: [us-east-1, us-west-2, eu-west-1]
  clients: [us-east-1, us-west-2, eu-west-1]
raft: {heartbeat: 200ms, election_timeout: 2s}
