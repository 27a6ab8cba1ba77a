# The suite of performance.md's table of external programs. Build them first, as that page says.
name: external
backends:
  - custom
  - {name: external, as: custom-bridged, options: {command: ../bridged}}
  - {name: external, as: c-raft, options: {command: ../examples/c-raft/c-raft}}
workloads: write
keys: 10000
value_size: 16
clients: 1024
connections: 1
duration: 1500ms
warmup: 300ms
repeat: 7
