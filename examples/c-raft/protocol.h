/* The frames of docs/external-protocol.md. Nothing here knows of the Raft library. */
#ifndef PROTOCOL_H
#define PROTOCOL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { NODE_SOCKET = 3, MAX_PIECE = 256 << 10 };

enum frame_type {
    OPEN = 1, PING, PROPOSE, READ, RECONFIGURE, TRANSFER, SNAPSHOT, CHUNK,
    HELLO = 64, DONE, APPLY, LEADER, DROPPED, SYNCS, MEMBERS, FREEZE, PULL, RELEASE, RESTORE,
};

enum done_code { SUCCESS, NOT_LEADER, BUSY, FAILURE };

/* Bytes that belong to someone else. The take functions move a body's start forward. */
struct span {
    const uint8_t *data;
    size_t size;
};

/* Bytes that grow at their end. */
struct buffer {
    uint8_t *data;
    size_t size, capacity;
};

_Noreturn void die(const char *what, const char *why);
/* Returns the result of an allocation, or dies if it failed. */
void *allocated(void *memory);
void append(struct buffer *buffer, const void *data, size_t size);

uint64_t take_number(struct span *body);
struct span take_bytes(struct span *body);
/* The caller frees the text. */
char *take_text(struct span *body);

/* Reads once from the socket, and handles each frame that is complete. Exits when the socket closes. */
void receive_frames(void (*handle)(enum frame_type type, struct span body));

/* Frames are gathered until flush_frames, or until there are many. */
void begin_frame(enum frame_type type);
/* Is begin_frame, unless the last frame has this type and room for more. */
void extend_frame(enum frame_type type);
void put_raw(const void *data, size_t size);
void put_number(uint64_t number);
void put_bytes(const void *data, size_t size);
void send_done(uint64_t call, enum done_code code, uint64_t index, const char *message);
void flush_frames(void);

#endif
