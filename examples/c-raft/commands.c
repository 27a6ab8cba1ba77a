/* Proposals, applies and reads. */
#include <stdlib.h>
#include <string.h>

#include "replica.h"

/* The library's storage takes only entries whose size is a multiple of 8. The last byte says how many were added. */
static struct raft_buffer pad(struct span command)
{
    size_t padding = 8 - command.size % 8;
    uint8_t *entry = allocated(raft_malloc(command.size + padding));
    memcpy(entry, command.data, command.size);
    memset(entry + command.size, (int)padding, padding);
    return (struct raft_buffer){entry, command.size + padding};
}

int apply_command(struct raft_fsm *fsm, const struct raft_buffer *entry, void **result)
{
    (void)fsm;
    const uint8_t *data = entry->base;
    extend_frame(APPLY);
    put_number(raft_last_applied(&raft) + 1);
    put_bytes(data, entry->len - data[entry->len - 1]);
    *result = NULL;
    return 0;
}

/* A proposal fails only when leadership is lost, which the node hears of anyway. */
static void on_applied(struct raft_apply *request, int status, void *result)
{
    (void)status;
    (void)result;
    free(request);
}

/* One call for all the commands makes one write to disk, and one message to each follower. */
static void propose(struct span body)
{
    static struct buffer scratch;
    scratch.size = 0;
    unsigned count = 0;
    for (struct span rest = body; rest.size > 0; count++) {
        struct raft_buffer entry = pad(take_bytes(&rest));
        append(&scratch, &entry, sizeof entry);
    }
    const struct raft_buffer *entries = (const void *)scratch.data;
    struct raft_apply *request = allocated(calloc(1, sizeof *request));
    int status = raft_apply(&raft, request, entries, count, on_applied);
    if (status == 0)
        return;
    if (status != RAFT_NOTLEADER) /* which it also returns during a transfer */
        die("proposing", raft_strerror(status));
    free(request);
    for (unsigned i = 0; i < count; i++)
        raft_free(entries[i].base);
    while (body.size > 0) {
        struct span command = take_bytes(&body);
        begin_frame(DROPPED);
        put_number(true);
        put_bytes(command.data, command.size);
    }
}

struct barrier {
    struct raft_barrier request;
    struct buffer calls;
};

static void on_barrier(struct raft_barrier *request, int status)
{
    struct barrier *barrier = request->data;
    for (struct span calls = {barrier->calls.data, barrier->calls.size}; calls.size > 0;)
        answer(take_number(&calls), status == RAFT_LEADERSHIPLOST ? RAFT_NOTLEADER : status);
    free(barrier->calls.data);
    free(barrier);
}

static void start_barrier(struct buffer calls)
{
    struct barrier *barrier = allocated(malloc(sizeof *barrier));
    *barrier = (struct barrier){.request.data = barrier, .calls = calls};
    int status = raft_barrier(&raft, &barrier->request, on_barrier);
    if (status != 0)
        on_barrier(&barrier->request, status);
}

void append_barrier(void)
{
    start_barrier((struct buffer){0});
}

/* The bodies of the frames that have arrived together. */
static struct buffer commands, reads;

void queue_commands(struct span body)
{
    append(&commands, body.data, body.size);
}

void queue_read(struct span body)
{
    append(&reads, body.data, body.size);
}

void submit_queued(void)
{
    if (commands.size > 0)
        propose((struct span){commands.data, commands.size});
    commands.size = 0;
    if (reads.size > 0)
        start_barrier(reads); /* the library has no ReadIndex, so reads go through the log */
    reads = (struct buffer){0};
}
