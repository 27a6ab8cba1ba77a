/* The library reaches its storage and its transport through public tables of functions. These wrap a few of them. */
#include <stdlib.h>

#include "replica.h"

static struct raft_io stock_io;
static struct raft_uv_transport stock_transport;
static raft_io_recv_cb deliver;
static raft_uv_connect_cb connected;
static raft_term heard_in; /* the latest term whose leader has been heard */

/* Version 0.15 acknowledges and commits its whole log when a request adds nothing to it, even a tail from an old term.
 * The leader then takes that tail for its own entries, and never repairs it. So while a request is handled, both stop at
 * the last index that it compared. */
#define ANY_INDEX (~(raft_index)0)
static raft_index compared = ANY_INDEX;

/* After voting in a new term, a follower still names the leader of the old one. */
raft_id known_leader(void)
{
    if (raft_state(&raft) == RAFT_LEADER)
        return raft.id;
    raft_id id;
    const char *address;
    raft_leader(&raft, &id, &address);
    return heard_in == raft.current_term ? id : 0;
}

static void on_sent(struct raft_io_send *request, int status)
{
    (void)status;
    free(request);
}

/* A follower asks with a TimeoutNow of term 0, which the library itself never sends. */
void request_entry(void)
{
    struct raft_message message = {.type = RAFT_IO_TIMEOUT_NOW};
    raft_leader(&raft, &message.server_id, &message.server_address);
    if (message.server_id == raft.id) {
        append_barrier();
    } else if (message.server_id != 0) {
        struct raft_io_send *request = allocated(calloc(1, sizeof *request));
        if (raft.io->send(raft.io, request, &message, on_sent) != 0)
            free(request);
    }
}

static void on_message(struct raft_io *io, struct raft_message *message)
{
    if (message->type == RAFT_IO_TIMEOUT_NOW && message->timeout_now.term == 0) {
        append_barrier();
        return;
    }
    if (message->type == RAFT_IO_APPEND_ENTRIES) {
        struct raft_append_entries *request = &message->append_entries;
        if (request->term > heard_in)
            heard_in = request->term;
        compared = request->prev_log_index + request->n_entries;
        if (request->leader_commit > compared)
            request->leader_commit = compared;
    }
    deliver(io, message);
    compared = ANY_INDEX;
}

static int send_message(struct raft_io *io, struct raft_io_send *request, const struct raft_message *message,
                        raft_io_send_cb done)
{
    struct raft_message own = *message;
    struct raft_append_entries_result *result = &own.append_entries_result;
    if (own.type == RAFT_IO_APPEND_ENTRIES_RESULT && result->rejected == 0 && result->last_log_index > compared)
        result->last_log_index = compared;
    return stock_io.send(io, request, &own, done);
}

static int start(struct raft_io *io, unsigned tick_interval, raft_io_tick_cb tick, raft_io_recv_cb receive)
{
    deliver = receive;
    return stock_io.start(io, tick_interval, tick, on_message);
}

struct log_write {
    struct raft_io_append request;
    struct raft_io_append *original;
    raft_io_append_cb done;
};

/* A replica must not go on after a failed write to its log. */
static void on_appended(struct raft_io_append *request, int status)
{
    struct log_write *pending = request->data;
    if (status != 0 && status != RAFT_CANCELED)
        die("writing the log", raft.io->errmsg[0] != 0 ? raft.io->errmsg : raft_strerror(status));
    pending->done(pending->original, status);
    free(pending);
}

static int append_entries(struct raft_io *io, struct raft_io_append *original, const struct raft_entry entries[],
                          unsigned count, raft_io_append_cb done)
{
    struct log_write *pending = allocated(malloc(sizeof *pending));
    *pending = (struct log_write){.request.data = pending, .original = original, .done = done};
    int status = stock_io.append(io, &pending->request, entries, count, on_appended);
    if (status != 0)
        die("writing the log", raft_strerror(status));
    return 0;
}

/* The stock transport leaves Nagle's algorithm on, which holds a message back until the last one is acknowledged. */
static void on_connected(struct raft_uv_connect *request, struct uv_stream_s *stream, int status)
{
    if (status == 0)
        uv_tcp_nodelay((uv_tcp_t *)stream, 1);
    connected(request, stream, status);
}

static int dial(struct raft_uv_transport *transport, struct raft_uv_connect *request, raft_id id, const char *address,
                raft_uv_connect_cb done)
{
    connected = done; /* always the same function */
    return stock_transport.connect(transport, request, id, address, on_connected);
}

void install_hooks(struct raft_io *io, struct raft_uv_transport *transport)
{
    stock_io = *io;
    io->start = start;
    io->send = send_message;
    io->append = append_entries;
    stock_transport = *transport;
    transport->connect = dial;
}
