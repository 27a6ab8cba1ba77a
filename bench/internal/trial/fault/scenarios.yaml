- name: none
  summary: No fault
- name: leader-crash
  summary: The leader is killed, and restarts from its disk
  nodes: 3
  faults: [{do: kill, target: leader, at: 30%, for: 30%}]
- name: follower-crash
  summary: A follower is killed, and restarts from its disk
  nodes: 3
  faults: [{do: kill, target: follower, at: 30%, for: 30%}]
- name: rolling-restart
  summary: Every node is killed and restarted, one after another
  nodes: 3
  faults: [{do: kill, target: all, mode: rolling, at: 10%, for: 80%}]
- name: all-crash
  summary: Every node is killed at once
  faults: [{do: kill, target: all, at: 30%, for: 10%}]
- name: crash-loop
  summary: A random node is killed about twice a second
  nodes: 3
  faults: [{do: kill, target: random, at: 10%, every: 500ms, for: 200ms}]
- name: leader-power-loss
  summary: The leader loses power, and with it whatever it had not synced
  nodes: 3
  faults: [{do: power-loss, target: leader, at: 30%, for: 30%}]
- name: all-power-loss
  summary: Every node loses power at once; is any acknowledged write gone?
  faults: [{do: power-loss, target: all, at: 30%, for: 10%}]
- name: torn-power-loss
  summary: Every node loses power every two seconds, and a seeded part of what was not synced survives
  set: {snapshot.every: 1000, snapshot.keep: 100}
  faults: [{do: power-loss, target: all, mode: torn, at: 10%, every: 2s, for: 100ms}]
- name: power-loss-loop
  summary: A random node loses power about twice a second, while snapshots are taken and a node is replaced
  nodes: 3
  set: {snapshot.every: 1000, snapshot.keep: 100}
  faults:
    - {do: power-loss, target: random, at: 10%, every: 500ms, for: 100ms}
    - {do: replace, target: follower, at: 40%}
- name: leader-pause
  summary: The leader is stopped past an election; with reads in the workload, does it answer stale ones on waking?
  nodes: 3
  faults: [{do: pause, target: leader, at: 30%, for: 30%}]
- name: snapshot-catch-up
  summary: A follower is down while the log is compacted, and must rejoin by snapshot
  nodes: 3
  set: {snapshot.keep: 100}
  expect: {installs: true}
  faults:
    - {do: kill, target: follower1, at: 15%, for: 35%}
    - {do: snapshot, target: all, at: 40%}
- name: grow
  summary: Two nodes are added
  nodes: 3
  faults: [{do: add, count: 2, at: 30%}]
- name: shrink
  summary: Two followers are removed
  nodes: 5
  faults: [{do: remove, target: follower, count: 2, at: 30%}]
- name: replace-leader
  summary: The leader is replaced by a new node
  nodes: 3
  faults: [{do: replace, target: leader, at: 30%}]
- name: replace-all
  summary: Every node is replaced by a new one
  nodes: 3
  faults: [{do: replace, target: all, at: 20%}]
- name: join-after-compaction
  summary: The log is compacted, then a node is added; the snapshot that it is sent must let it join
  nodes: 3
  set: {snapshot.keep: 100}
  expect: {installs: true}
  faults:
    - {do: snapshot, target: all, at: 25%}
    - {do: add, at: 40%}
- name: reconfigure-under-crash
  summary: The leader is killed in the middle of a replacement, which must still end in one configuration
  nodes: 3
  faults:
    - {do: replace, target: follower, at: 30%}
    - {do: kill, target: leader, mode: mid-change, at: 30%, for: 25%}
- name: removed-returns
  summary: A follower is cut off and removed, and then its links heal; does it disturb the leader?
  nodes: 3
  faults:
    - {do: isolate, target: follower, at: 20%, for: 35%}
    - {do: remove, target: same, at: 25%}
- name: leader-isolated
  summary: The leader is cut off from its peers, while clients still reach it
  nodes: 3
  faults: [{do: isolate, target: leader, at: 30%, for: 30%}]
- name: follower-isolated
  summary: A follower is cut off; does its return force an election?
  nodes: 3
  faults: [{do: isolate, target: follower, at: 25%, for: 35%}]
- name: one-way
  summary: The leader can send but hears nothing
  nodes: 3
  faults: [{do: cut, links: rest>leader, at: 25%, for: 40%}]
- name: chained
  summary: The leader and one follower lose only each other; does leadership flap?
  nodes: 3
  faults: [{do: cut, links: leader-follower1, at: 20%, for: 50%}]
- name: quorum-loss
  summary: Every node is linked only to one follower; the leader must yield for it to take over
  nodes: 5
  faults:
    - do: cut
      links: leader-follower2+leader-follower3+leader-follower4+follower2-follower3+follower2-follower4+follower3-follower4
      at: 25%
      for: 40%
- name: constrained-election
  summary: The leader is cut off, and the rest are linked only to a follower whose log is behind; Raft stays down
  nodes: 5
  faults:
    - {do: cut, links: leader-follower1, at: 27%, for: 33%}
    - do: cut
      links: leader-follower2+leader-follower3+leader-follower4+follower2-follower3+follower2-follower4+follower3-follower4
      at: 30%
      for: 30%
- name: slow-follower
  summary: One follower's disk and links are slow; does it slow everyone?
  nodes: 3
  faults:
    - {do: slow-disk, target: follower1, delay: 50ms, at: 25%, for: 40%}
    - {do: delay, target: follower1, delay: 25ms, jitter: 5ms, at: 25%, for: 40%}
- name: leader-disk-stall
  summary: Each of the leader's syncs takes two seconds; does it yield, or go on without its disk?
  nodes: 3
  faults: [{do: slow-disk, target: leader, delay: 2s, at: 25%, for: 40%}]
- name: disk-error
  summary: A sync fails on the leader, which must stop
  nodes: 3
  faults: [{do: disk-error, target: leader, at: 30%, for: 30%}]
- name: chaos
  summary: Crashes, power losses, pauses, link faults, snapshots and replacements, drawn from the seed
  nodes: 3
  faults: [{do: chaos, at: 5%, for: 85%}]
- name: corrupt-state
  summary: A stored value changes on one follower
  nodes: 3
  expect: {linearizable: any, converged: any, convicted: targets}
  faults: [{do: corrupt, target: follower, at: 30%}]
- name: equivocate
  summary: A follower signs a different digest for each peer
  nodes: 3
  expect: {convicted: targets}
  faults: [{do: equivocate, target: follower, at: 30%}]
- name: late-node
  summary: A follower answers audits late, which lowers its score and convicts nobody
  nodes: 3
  faults: [{do: late, target: follower, at: 20%, for: 50%}]
- name: two-corrupt
  summary: Two followers are damaged in different ways, and must recover
  nodes: 3
  set: {bft.action: recover}
  expect: {convicted: any}
  faults:
    - {do: corrupt, target: follower1, mode: value, at: 40%}
    - {do: corrupt, target: follower2, mode: misapply, at: 40%}
