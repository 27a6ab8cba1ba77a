#include "protocol.h"

#include <endian.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { HEADER_SIZE = 5, READ_SIZE = 256 << 10, FLUSH_SIZE = 128 << 10 };

static struct buffer input, output;
static size_t last_frame; /* where it starts in output, unless that is empty */

_Noreturn void die(const char *what, const char *why)
{
    fprintf(stderr, "%s: %s\n", what, why);
    _exit(1);
}

void *allocated(void *memory)
{
    if (memory == NULL)
        die("allocating", "out of memory");
    return memory;
}

static void reserve(struct buffer *buffer, size_t more)
{
    if (buffer->capacity - buffer->size < more) {
        buffer->capacity = 2 * (buffer->size + more);
        buffer->data = allocated(realloc(buffer->data, buffer->capacity));
    }
}

void append(struct buffer *buffer, const void *data, size_t size)
{
    if (size == 0)
        return;
    reserve(buffer, size);
    memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
}

static struct span take(struct span *body, size_t size)
{
    if (size > body->size)
        die("reading a frame", "a field runs past its end");
    struct span field = {body->data, size};
    body->data += size;
    body->size -= size;
    return field;
}

static size_t length_at(const uint8_t *data)
{
    uint32_t length;
    memcpy(&length, data, sizeof length);
    return le32toh(length);
}

uint64_t take_number(struct span *body)
{
    uint64_t number;
    memcpy(&number, take(body, sizeof number).data, sizeof number);
    return le64toh(number);
}

struct span take_bytes(struct span *body)
{
    size_t size = length_at(take(body, 4).data);
    return take(body, size);
}

char *take_text(struct span *body)
{
    struct span text = take_bytes(body);
    return allocated(strndup((const char *)text.data, text.size));
}

void receive_frames(void (*handle)(enum frame_type type, struct span body))
{
    reserve(&input, READ_SIZE);
    ssize_t got = read(NODE_SOCKET, input.data + input.size, input.capacity - input.size);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (got <= 0)
        _exit(0); /* all that has been acknowledged is on disk */

    struct span rest = {input.data, input.size + (size_t)got};
    while (rest.size >= HEADER_SIZE && rest.size - HEADER_SIZE >= length_at(rest.data)) {
        const uint8_t *header = take(&rest, HEADER_SIZE).data;
        handle(header[4], take(&rest, length_at(header)));
    }
    memmove(input.data, rest.data, rest.size);
    input.size = rest.size;
}

static void seal_last_frame(void)
{
    if (output.size > 0) {
        uint32_t length = htole32((uint32_t)(output.size - last_frame - HEADER_SIZE));
        memcpy(output.data + last_frame, &length, sizeof length);
    }
}

void begin_frame(enum frame_type type)
{
    if (output.size >= FLUSH_SIZE)
        flush_frames();
    seal_last_frame();
    last_frame = output.size;
    const uint8_t header[HEADER_SIZE] = {[4] = (uint8_t)type};
    put_raw(header, sizeof header);
}

void extend_frame(enum frame_type type)
{
    if (output.size == 0 || output.size >= FLUSH_SIZE || output.data[last_frame + 4] != type)
        begin_frame(type);
}

void put_raw(const void *data, size_t size)
{
    append(&output, data, size);
}

void put_number(uint64_t number)
{
    uint64_t encoded = htole64(number);
    put_raw(&encoded, sizeof encoded);
}

void put_bytes(const void *data, size_t size)
{
    uint32_t length = htole32((uint32_t)size);
    put_raw(&length, sizeof length);
    put_raw(data, size);
}

void send_done(uint64_t call, enum done_code code, uint64_t index, const char *message)
{
    begin_frame(DONE);
    put_number(call);
    put_number(code);
    put_number(index);
    put_bytes(message, strlen(message));
}

/* Waits for a node that is behind, as a library waits for a state machine in its own process. */
void flush_frames(void)
{
    seal_last_frame();
    for (size_t sent = 0; sent < output.size;) {
        ssize_t wrote = write(NODE_SOCKET, output.data + sent, output.size - sent);
        if (wrote >= 0)
            sent += (size_t)wrote;
        else if (errno == EAGAIN || errno == EINTR)
            poll(&(struct pollfd){.fd = NODE_SOCKET, .events = POLLOUT}, 1, -1);
        else
            _exit(0); /* the node has gone */
    }
    output.size = 0;
}
