# The most writes a second, from 1 to 1,024 Raft groups
workloads: write
groups: [1, 4, 16, 64, 256, 1024]
keys: 100000
value_size: 16
clients: 4096
connections: 64
duration: 5s
warmup: 1s
repeat: 3
