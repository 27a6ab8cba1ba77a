# Is this upgrade safe under load? etcd-old and etcd-new are looked up on PATH: link them there, or put paths here.
name: etcd-upgrade
backends: [{name: etcd, options: {binary: etcd-old}}]
workloads: [mixed]
scenarios:
  - name: rolling-upgrade
    faults: [{do: upgrade, target: all, binary: etcd-new, at: 10%, for: 60%}]
keys: 1000
rate: 500
duration: 20s
warmup: 1s
thresholds: [downtime < 1s]
