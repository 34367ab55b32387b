"""The floor: one write call per delivery, and nothing else.

Clients connect to `/sub/<room>`. One more connection, to `/pub`, brings lines of `<room> <text>`.
"""

import os
import select
import socket
import sys
from collections import defaultdict, deque
from itertools import repeat

SWITCHING = b"HTTP/1.1 101 Switching Protocols\r\n\r\n"


def serve(port: int) -> None:
    listener = socket.create_server(("127.0.0.1", port), backlog=4096)
    rooms: dict[bytes, list[int]] = defaultdict(list)
    watched = [listener]
    partial = b""
    while True:
        for ready in select.select(watched, [], [])[0]:
            if ready is listener:
                client, _ = listener.accept()
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if request := client.recv(4096):
                    client.send(SWITCHING)
                    if request.startswith(b"GET /pub"):
                        watched.append(client)
                    else:
                        rooms[request.split()[1].removeprefix(b"/sub/")].append(client.detach())
                continue
            if not (data := ready.recv(1 << 20)):
                return
            *lines, partial = (partial + data).split(b"\n")
            for line in lines:
                room, _, text = line.partition(b" ")
                frame = bytes((0x81, len(text))) + text
                # The loop runs in C, so that the interpreter adds nothing to the system calls.
                deque(map(os.write, rooms[room], repeat(frame)), maxlen=0)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
