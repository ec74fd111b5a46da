"""Publishes to the broker on 127.0.0.1:PORT and consumes it all again, until its input ends."""

import select
import socket
import struct
import sys

BATCH = 200
connection = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
incoming = connection.makefile("rb")


def frame(kind, channel, payload):
    return struct.pack(">BHI", kind, channel, len(payload)) + payload + b"\xce"


def method(channel, group, number, arguments):
    return frame(1, channel, struct.pack(">HH", group, number) + arguments)


def receive():
    _, _, size = struct.unpack(">BHI", incoming.read(7))
    return incoming.read(size + 1)[:-1]


def ask(request):
    connection.sendall(request)
    receive()


ask(b"AMQP\0\0\x09\x01")
ask(method(0, 10, 11, b"\0\0\0\0\x05PLAIN\0\0\0\x0c\0guest\0guest\x05en_US"))
connection.sendall(method(0, 10, 31, struct.pack(">HIH", 1, 131072, 0)))
ask(method(0, 10, 40, b"\x01/\0\0"))
ask(method(1, 20, 10, b"\0"))
ask(method(1, 50, 10, b"\0\0\x04load\0\0\0\0\0"))
ask(method(1, 60, 20, b"\0\0\x04load\0\x02\0\0\0\0"))

sent = 0
while not select.select([sys.stdin], [], [], 0)[0]:
    bodies = [b"%020d" % number for number in range(sent, sent + BATCH)]
    start = method(1, 60, 40, b"\0\0\0\x04load\0") + frame(2, 1, struct.pack(">HHQH", 60, 0, 20, 0))
    connection.sendall(b"".join(start + frame(3, 1, body) for body in bodies))
    assert [receive() for _ in range(3 * BATCH)][2::3] == bodies
    if not sent:
        print("flowing", flush=True)
    sent += BATCH
print("unharmed")
