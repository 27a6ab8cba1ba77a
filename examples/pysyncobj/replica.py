#!/usr/bin/python3
"""The smallest external backend: PySyncObj, which only proposes and applies.

It claims no capability. PySyncObj keeps its term and vote in memory and does
not sync its journal, so it is not durable. It has no learners, no leader
transfer and no read barrier.
"""

import json
import math
import socket
import struct
import sys
from collections.abc import Iterator

from pysyncobj import SyncObj, SyncObjConf, replicated
from pysyncobj.poller import POLL_EVENT_TYPE
from pysyncobj.version import VERSION

OPEN, PING, PROPOSE = 1, 2, 3
HELLO, DONE, APPLY, LEADER = 64, 65, 66, 67
HEADER = struct.Struct("<IB")


class Body:
    """The fields of one frame, read in order."""

    def __init__(self, data: bytes) -> None:
        self.rest = memoryview(data)

    def take(self, size: int) -> bytes:
        taken, self.rest = self.rest[:size], self.rest[size:]
        return bytes(taken)

    def number(self) -> int:
        return int.from_bytes(self.take(8), "little")

    def data(self) -> bytes:
        return self.take(int.from_bytes(self.take(4), "little"))

    def commands(self) -> Iterator[bytes]:
        while self.rest:
            yield self.data()


class Node:
    """The socket to raftbench's node."""

    def __init__(self) -> None:
        self.socket = socket.socket(fileno=3)

    def read(self, size: int) -> bytes:
        data = self.socket.recv(size, socket.MSG_WAITALL)
        if len(data) < size:
            sys.exit()
        return data

    def receive(self) -> tuple[int, Body]:
        size, kind = HEADER.unpack(self.read(HEADER.size))
        return kind, Body(self.read(size))

    def send(self, kind: int, body: bytes) -> None:
        self.socket.sendall(HEADER.pack(len(body), kind) + body)

    def succeed(self, call: int) -> None:
        self.send(DONE, struct.pack("<QQQI", call, 0, 0, 0))


class Replica(SyncObj):
    """One member of the cluster, set up from the body of `open`."""

    def __init__(self, node: Node, body: Body) -> None:
        self.node, self.id = node, body.number()
        _dir, listen, address = (body.data().decode() for _ in range(3))
        heartbeat, election = body.number() / 1e6, body.number() / 1e6
        body.take(16)  # the round trip and fsync
        self.ids: dict[str, int] = {}
        for _ in range(body.number()):
            member, _ = body.number(), body.number()  # all are voters
            self.ids[body.data().decode()] = member
        self.heartbeat, self.reported = heartbeat, (0, 0)
        super().__init__(address, list(self.ids), SyncObjConf(
            autoTick=False,
            bindAddress=listen,
            maxBindRetries=1,
            appendEntriesPeriod=heartbeat,
            raftMinTimeout=election,
            raftMaxTimeout=2 * election,
            leaderFallbackTimeout=2 * election,
            connectionTimeout=4 * election,
            connectionRetryTime=heartbeat,
            commandsWaitLeader=False,
            commandsQueueSize=sys.maxsize,  # a full queue would drop commands
            appendEntriesBatchSizeBytes=8 << 20,  # above the largest command
            # A snapshot would leave out the state, which is in the node.
            logCompactionMinEntries=math.inf,
            logCompactionMinTime=math.inf,
        ))

    @replicated
    def commit(self, command: bytes) -> None:
        """A call proposes. The body runs on every node, once committed."""
        head = struct.pack("<QI", self.raftLastApplied + 1, len(command))
        self.node.send(APPLY, head + command)

    def handle(self, _descriptor: int, _event: int) -> None:
        kind, body = self.node.receive()
        if kind == PING:
            self.node.succeed(body.number())
        elif kind == PROPOSE and self._isLeader():
            for command in body.commands():
                self.commit(command)

    def report_leader(self) -> None:
        leader = self._getLeader()
        known = (self.ids[leader.id] if leader else 0, self._getTerm())
        if known != self.reported:
            self.reported = known
            self.node.send(LEADER, struct.pack("<QQ", *known))

    def run(self) -> None:
        self._poller.subscribe(3, self.handle, POLL_EVENT_TYPE.READ)
        self.addOnTickCallback(self.report_leader)
        while True:
            self.doTick(self.heartbeat / 4)
            self.report_leader()


def main() -> None:
    node = Node()
    node.send(HELLO, json.dumps({
        "protocol": 1,
        "name": "PySyncObj",
        "version": VERSION,
        "log_store": "memory",
        "transport": "PySyncObj TCP, one batch each heartbeat",
    }).encode())
    _open, body = node.receive()
    call = body.number()
    replica = Replica(node, body)
    node.succeed(call)
    replica.run()


if __name__ == "__main__":
    main()
