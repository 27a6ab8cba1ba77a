# Is this flag better than that one? Here: does etcd write faster if it commits its database more often?
name: etcd-flags
backends:
  - {name: etcd, as: every-100ms, options: {flags: --backend-batch-interval=100ms}}
  - {name: etcd, as: every-10ms, options: {flags: --backend-batch-interval=10ms}}
workloads: [write]
keys: 10000
clients: 256
connections: 16
duration: 5s
warmup: 1s
repeat: 6
