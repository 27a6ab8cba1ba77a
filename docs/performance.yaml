# The backends and the method of performance.md. Each row changes the load with flags.
name: performance
backends:
  - custom
  - etcdraft
  - {name: etcdraft, as: etcdraft-our-log, options: {log: raftbench}}
  - {name: dragonboat, options: {auto_compaction: false}}
  - hashicorp
  - noop
clients: 1024
value_size: 16
duration: 2s
warmup: 500ms
repeat: 7
