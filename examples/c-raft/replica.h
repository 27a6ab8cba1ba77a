/* One replica of Canonical's C Raft. All of it runs on libuv's loop, except where a function says otherwise. */
#ifndef REPLICA_H
#define REPLICA_H

#include <raft.h>
#include <raft/uv.h>

#include "protocol.h"

extern struct raft raft;

/* Answers a call with one of the library's status codes. */
void answer(uint64_t call, int status);

/* commands.c */
void queue_commands(struct span body);
void queue_read(struct span body);
void submit_queued(void);
/* Appends an entry that is no command. It does nothing on a follower. */
void append_barrier(void);
int apply_command(struct raft_fsm *fsm, const struct raft_buffer *entry, void **result);

/* members.c */
void reconfigure(uint64_t call, struct span body);
void transfer(uint64_t call, raft_id to);
/* Tells the node what has changed, and takes the next step of a change. It runs once in each turn of the loop. */
void advance_members(void);

/* snapshots.c */
#define NEVER (~0u) /* as a snapshot threshold */
void init_snapshots(struct raft_fsm *fsm, uv_loop_t *loop);
void request_snapshot(uint64_t call, uint64_t keep);
void receive_chunk(struct span chunk);

/* hooks.c */
void install_hooks(struct raft_io *io, struct raft_uv_transport *transport);
/* Returns the leader of the current term, or 0. */
raft_id known_leader(void);
/* Has the leader, wherever it is, append an entry. */
void request_entry(void);

#endif
