/* Who leads and who belongs. The library has no callbacks for either, so each turn of the loop looks. */
#include <stdlib.h>
#include <string.h>

#include "replica.h"

static struct {
    bool active, waiting; /* for the library to finish a step */
    int status;           /* of the last step */
    uint64_t call;
    struct raft_configuration target;
    struct raft_change request;
} change;

static struct {
    bool active, waiting;
    uint64_t call;
    raft_id to;
    struct raft_transfer request;
} handover;

static const struct raft_server *find(const struct raft_configuration *members, raft_id id)
{
    for (unsigned i = 0; i < members->n; i++)
        if (members->servers[i].id == id)
            return &members->servers[i];
    return NULL;
}

void reconfigure(uint64_t call, struct span body)
{
    if (change.active) {
        answer(call, RAFT_BUSY);
        return;
    }
    change.active = true;
    change.call = call;
    change.status = 0;
    raft_configuration_init(&change.target);
    while (body.size > 0 && change.status == 0) {
        raft_id id = take_number(&body);
        int role = take_number(&body) ? RAFT_STANDBY : RAFT_VOTER;
        char *address = take_text(&body);
        change.status = raft_configuration_add(&change.target, id, address, role);
        free(address);
    }
}

static void on_changed(struct raft_change *request, int status)
{
    (void)request;
    change.waiting = false;
    change.status = status;
}

/* Starts one step towards the target. Adding a learner takes two, since the library adds a server as a spare, which
 * gets no entries. Returns with change.waiting unset if there is nothing left to do. */
static int next_step(void)
{
    if (raft_state(&raft) != RAFT_LEADER)
        return RAFT_NOTLEADER;
    if (raft.configuration_uncommitted_index != 0)
        return RAFT_CANTCHANGE;
    change.waiting = true;
    for (unsigned i = 0; i < change.target.n; i++) {
        const struct raft_server *wanted = &change.target.servers[i];
        const struct raft_server *member = find(&raft.configuration, wanted->id);
        if (member == NULL)
            return raft_add(&raft, &change.request, wanted->id, wanted->address, on_changed);
        if (member->role != wanted->role)
            return raft_assign(&raft, &change.request, wanted->id, wanted->role, on_changed);
    }
    for (unsigned i = 0; i < raft.configuration.n; i++) {
        raft_id id = raft.configuration.servers[i].id;
        if (find(&change.target, id) == NULL)
            return raft_remove(&raft, &change.request, id, on_changed);
    }
    change.waiting = false;
    return 0;
}

static void advance_change(void)
{
    if (!change.active || change.waiting)
        return;
    int status = change.status != 0 ? change.status : next_step();
    if (status == 0 && change.waiting)
        return;
    change.active = change.waiting = false;
    raft_configuration_close(&change.target);
    answer(change.call, status);
}

static void on_transferred(struct raft_transfer *request)
{
    (void)request;
    handover.waiting = false;
}

void transfer(uint64_t call, raft_id to)
{
    if (handover.active) {
        answer(call, RAFT_BUSY);
        return;
    }
    handover.request = (struct raft_transfer){0};
    handover.waiting = true;
    int status = raft_transfer(&raft, &handover.request, to, on_transferred);
    if (status != 0) {
        answer(call, status);
        return;
    }
    handover.active = true;
    handover.call = call;
    handover.to = to;
}

static void advance_transfer(void)
{
    if (!handover.active || handover.waiting)
        return;
    handover.active = false;
    if (known_leader() == handover.to)
        answer(handover.call, 0);
    else
        send_done(handover.call, FAILURE, 0, "the node did not take over within an election timeout");
}

static void report_leader(void)
{
    static raft_id leader;
    static raft_term term;
    if (leader == known_leader() && term == raft.current_term)
        return;
    leader = known_leader();
    term = raft.current_term;
    begin_frame(LEADER);
    put_number(leader);
    put_number(term);
    append_barrier(); /* a new leader commits its predecessors' entries only with one of its own */
}

static void report_members(void)
{
    static raft_index committed = ~0ull, uncommitted;
    if (committed == raft.configuration_index && uncommitted == raft.configuration_uncommitted_index)
        return;
    committed = raft.configuration_index;
    uncommitted = raft.configuration_uncommitted_index;
    begin_frame(MEMBERS);
    put_number(uncommitted != 0);
    for (unsigned i = 0; i < raft.configuration.n; i++) {
        const struct raft_server *member = &raft.configuration.servers[i];
        if (member->role != RAFT_SPARE) {
            put_number(member->id);
            put_number(member->role == RAFT_STANDBY);
            put_bytes(member->address, strlen(member->address));
        }
    }
}

void advance_members(void)
{
    report_leader();
    report_members();
    advance_change();
    report_members(); /* a step that has just begun may be over by the next turn */
    advance_transfer();
}
