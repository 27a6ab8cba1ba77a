/* An external backend for raftbench: Canonical's C Raft, with its own libuv storage and transport. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "replica.h"

static const char hello[] =
    "{\"protocol\": 1, \"name\": \"canonical/raft\", \"version\": \"" LIBRARY_VERSION "\","
    " \"capabilities\": [\"durable\", \"reads\", \"snapshots\", \"membership\", \"transfer\"],"
    " \"log_store\": \"raft_uv segments\", \"log_files\": \"open-*\", \"transport\": \"raft_uv TCP\","
    " \"read_path\": \"a barrier entry for each batch of reads\","
    " \"compaction\": \"not held back for a follower; whole segments are deleted with a snapshot\","
    " \"options\": ["
    "  {\"name\": \"pre_vote\", \"kind\": \"bool\", \"default\": \"true\","
    "   \"help\": \"campaign only after a majority says that it would vote\"},"
    "  {\"name\": \"compress_snapshots\", \"kind\": \"bool\", \"default\": \"false\","
    "   \"help\": \"compress snapshot files with LZ4\"},"
    "  {\"name\": \"install_timeout_ms\", \"kind\": \"int\", \"default\": \"5000\", \"min\": 100, \"max\": 3600000,"
    "   \"help\": \"how long a leader waits for a follower to install a snapshot before it sends it again\"}]}";

struct raft raft;
static struct raft_io io;
static struct raft_fsm fsm = {.version = 3, .apply = apply_command};
static struct raft_uv_transport transport;
static uv_prepare_t end_of_turn;

static void must(int status, const char *what)
{
    if (status != 0) {
        const char *detail = raft.errmsg[0] != 0 ? raft.errmsg : io.errmsg;
        die(what, detail[0] != 0 ? detail : raft_strerror(status));
    }
}

void answer(uint64_t call, int status)
{
    switch (status) {
    case 0:
        send_done(call, SUCCESS, 0, "");
        break;
    case RAFT_NOTLEADER:
        send_done(call, NOT_LEADER, 0, "");
        break;
    case RAFT_BUSY:
    case RAFT_CANTCHANGE:
        send_done(call, BUSY, 0, "");
        break;
    default:
        send_done(call, FAILURE, 0, raft_strerror(status));
    }
}

static unsigned take_milliseconds(struct span *body)
{
    return (unsigned)((take_number(body) + 999) / 1000);
}

static void bootstrap(struct span *body)
{
    struct raft_configuration initial;
    raft_configuration_init(&initial);
    for (uint64_t left = take_number(body); left > 0; left--) {
        raft_id id = take_number(body);
        int role = take_number(body) ? RAFT_STANDBY : RAFT_VOTER;
        char *address = take_text(body);
        must(raft_configuration_add(&initial, id, address, role), "listing the members");
        free(address);
    }
    if (initial.n > 0) {
        int status = raft_bootstrap(&raft, &initial);
        must(status == RAFT_CANTBOOTSTRAP ? 0 : status, "bootstrapping"); /* a restart has its state already */
    }
    raft_configuration_close(&initial);
}

static void set_options(struct span *body)
{
    for (uint64_t left = take_number(body); left > 0; left--) {
        char *name = take_text(body);
        char *value = take_text(body);
        bool on = strcmp(value, "true") == 0;
        if (strcmp(name, "pre_vote") == 0)
            raft_set_pre_vote(&raft, on);
        else if (strcmp(name, "compress_snapshots") == 0)
            must(raft_uv_set_snapshot_compression(&io, on), name);
        else if (strcmp(name, "install_timeout_ms") == 0)
            raft_set_install_snapshot_timeout(&raft, (unsigned)strtoul(value, NULL, 10));
        free(name);
        free(value);
    }
}

static void before_poll(uv_prepare_t *handle)
{
    (void)handle;
    advance_members();
    flush_frames();
}

static void open_replica(struct span *body)
{
    uv_loop_t *loop = uv_default_loop();
    raft_id id = take_number(body);
    /* The library keeps some of these pointers, so they live as long as the program. */
    static char *dir, *listen_at, *address;
    dir = take_text(body);
    listen_at = take_text(body);
    address = take_text(body);
    unsigned heartbeat = take_milliseconds(body);
    unsigned election_timeout = take_milliseconds(body);
    take_number(body); /* the round trip: the library's pipeline has no limit to size */
    take_number(body); /* fsync: always on, without the capability fsync_off */

    must(raft_uv_tcp_init(&transport, loop), "making the transport");
    must(raft_uv_init(&io, loop, dir, &transport), "making the storage");
    io.version = 2; /* raft_uv has the async_work of version 2, but declares 1 */
    must(raft_uv_tcp_set_bind_address(&transport, listen_at), listen_at);
    raft_uv_set_connect_retry_delay(&io, heartbeat); /* the default, 1 s, is longer than an election */
    install_hooks(&io, &transport);
    init_snapshots(&fsm, loop);
    must(raft_init(&raft, &io, &fsm, id, address), "opening the storage");
    raft_set_heartbeat_timeout(&raft, heartbeat);
    raft_set_election_timeout(&raft, election_timeout);
    raft_set_snapshot_threshold(&raft, NEVER);
    bootstrap(body);
    set_options(body);
    must(raft_start(&raft), "starting");
    uv_prepare_init(loop, &end_of_turn);
    uv_prepare_start(&end_of_turn, before_poll);
    advance_members();
}

static void handle_frame(enum frame_type type, struct span body)
{
    if (type == PROPOSE) {
        queue_commands(body);
        return;
    }
    if (type == READ) {
        queue_read(body);
        return;
    }
    uint64_t call = take_number(&body); /* or the view of a chunk */
    switch (type) {
    case OPEN:
        open_replica(&body);
        answer(call, 0);
        break;
    case PING:
        answer(call, 0);
        break;
    case RECONFIGURE:
        reconfigure(call, body);
        break;
    case TRANSFER:
        transfer(call, take_number(&body));
        break;
    case SNAPSHOT:
        request_snapshot(call, take_number(&body));
        break;
    case CHUNK:
        receive_chunk(take_bytes(&body));
        break;
    default:
        die("reading a frame", "unknown type");
    }
}

static void on_readable(uv_poll_t *handle, int status, int events)
{
    (void)handle;
    (void)events;
    if (status < 0)
        exit(0); /* the node has gone */
    receive_frames(handle_frame);
    submit_queued();
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    uv_poll_t node;
    if (uv_poll_init(uv_default_loop(), &node, NODE_SOCKET) != 0)
        die("descriptor 3 is no socket", "this program is for raftbench to start, as external.command");
    begin_frame(HELLO);
    put_raw(hello, sizeof hello - 1);
    flush_frames();
    uv_poll_start(&node, UV_READABLE, on_readable);
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
