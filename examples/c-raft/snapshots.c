/* Snapshots. The library takes one when an apply passes a threshold, so a request lowers that threshold for a while. */
#include <limits.h>
#include <stdlib.h>

#include "replica.h"

enum { VIEW = 1 }; /* only one is open at a time */

static bool requested;
static uint64_t pending_call;
static raft_index frozen_at;
static uv_timer_t idle_timer;

static struct buffer state; /* the library wants a snapshot whole, in memory */
static struct raft_buffer whole;
static uv_sem_t complete;

static void send_view(enum frame_type type)
{
    begin_frame(type);
    put_number(VIEW);
}

static void finish(enum done_code code, const char *message)
{
    requested = false;
    uv_timer_stop(&idle_timer);
    raft_set_snapshot_threshold(&raft, NEVER);
    send_done(pending_call, code, raft.log.snapshot.last_index, message);
}

/* With no writes nothing is applied, so the threshold is never looked at. An empty entry gets it looked at. */
static void on_idle(uv_timer_t *timer)
{
    (void)timer;
    request_entry();
}

void request_snapshot(uint64_t call, uint64_t keep)
{
    if (requested) {
        answer(call, RAFT_BUSY);
        return;
    }
    requested = true;
    pending_call = call;
    if (raft.log.snapshot.last_index >= raft_last_applied(&raft)) {
        finish(SUCCESS, "");
        return;
    }
    /* To the storage, keeping no entries means dropping those after the snapshot too. */
    raft_set_snapshot_trailing(&raft, keep < 1 ? 1 : keep > UINT_MAX ? UINT_MAX : (unsigned)keep);
    raft_set_snapshot_threshold(&raft, 1);
    uv_timer_start(&idle_timer, on_idle, raft.heartbeat_timeout, raft.heartbeat_timeout);
}

static int freeze(struct raft_fsm *fsm, struct raft_buffer *buffers[], unsigned *count)
{
    (void)fsm;
    /* The library would store a configuration that may yet be rolled back. It asks again at the next apply. */
    if (raft.configuration_uncommitted_index != 0)
        return RAFT_BUSY;
    uv_timer_stop(&idle_timer);
    frozen_at = raft_last_applied(&raft);
    send_view(FREEZE);
    send_view(PULL);
    *buffers = &whole;
    *count = 1;
    return 0;
}

void receive_chunk(struct span chunk)
{
    if (chunk.size > 0) {
        append(&state, chunk.data, chunk.size);
        send_view(PULL);
        return;
    }
    send_view(RELEASE);
    whole = (struct raft_buffer){state.data, state.size};
    uv_sem_post(&complete);
}

/* Runs on a thread of libuv's pool, while the loop applies entries and gathers the chunks. */
static int await_chunks(struct raft_fsm *fsm, struct raft_buffer *buffers[], unsigned *count)
{
    (void)fsm;
    (void)buffers;
    (void)count;
    uv_sem_wait(&complete);
    return 0;
}

static int finalize(struct raft_fsm *fsm, struct raft_buffer *buffers[], unsigned *count)
{
    (void)fsm;
    free(state.data);
    state = (struct buffer){0};
    *buffers = NULL;
    *count = 0;
    if (raft.log.snapshot.last_index >= frozen_at)
        finish(SUCCESS, "");
    else
        finish(FAILURE, raft.io->errmsg);
    return 0;
}

static int restore(struct raft_fsm *fsm, struct raft_buffer *snapshot)
{
    (void)fsm;
    const uint8_t *rest = snapshot->base;
    size_t left = snapshot->len, size;
    do {
        size = left < MAX_PIECE ? left : MAX_PIECE;
        begin_frame(RESTORE);
        put_bytes(rest, size);
        rest += size;
        left -= size;
    } while (size > 0);
    raft_free(snapshot->base);
    return 0;
}

void init_snapshots(struct raft_fsm *fsm, uv_loop_t *loop)
{
    fsm->snapshot = freeze;
    fsm->snapshot_async = await_chunks;
    fsm->snapshot_finalize = finalize;
    fsm->restore = restore;
    uv_timer_init(loop, &idle_timer);
    if (uv_sem_init(&complete, 0) != 0)
        die("starting", "no semaphore");
}
