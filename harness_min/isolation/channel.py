"""Length-prefixed messages over two pipes.

Not a socket: the sandboxes in which coding agents run deny most calls on those, even `send`.
"""

import os
import selectors
import struct
import sys
import time
from collections.abc import Callable

Idle = Callable[[], None]  # runs now and then during a wait, and may raise to end it

_HEADER = struct.Struct("!Q")
_IDLE_SECONDS = 0.1
_PIPE_BYTES = 2**16  # what a pipe holds, and so the most that one call can move


class Channel:
    """Takes over two file descriptors. A short message is one write, so it arrives whole even
    where several processes share the pipe."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self._incoming = open(incoming, "rb", buffering=0)  # noqa: SIM115
        self._outgoing = open(outgoing, "wb", buffering=0)  # noqa: SIM115
        os.set_blocking(incoming, False)
        os.set_blocking(outgoing, False)

    def send(self, message: bytes, idle: Idle = lambda: None) -> None:
        """Write one message, or raise BrokenPipeError."""
        rest = memoryview(_HEADER.pack(len(message)) + message)
        while rest := rest[self._outgoing.write(rest[:_PIPE_BYTES]) or 0 :]:
            if not _ready(self._outgoing.fileno(), selectors.EVENT_WRITE):
                idle()

    def receive(self, limit: int | None = None, idle: Idle = lambda: None) -> bytes:
        """Read one message. Raise EOFError if none will come, ValueError if it is too long."""
        (size,) = _HEADER.unpack(self._read(_HEADER.size, idle))
        if limit is not None and size > limit:
            raise ValueError(f"a message of {size} bytes")
        return self._read(size, idle)

    def close(self) -> None:
        self._incoming.close()
        self._outgoing.close()

    def _read(self, count: int, idle: Idle) -> bytes:
        data = bytearray()
        while len(data) < count:
            part = self._incoming.read(min(count - len(data), _PIPE_BYTES))
            if part == b"":
                raise EOFError
            # Also between the parts of a message, or a slow drip would outlast any deadline.
            if part is None and (not _ready(self._incoming.fileno(), selectors.EVENT_READ) or data):
                idle()
            data += part or b""
        return bytes(data)


def _ready(pipe: int, event: int) -> bool:
    if sys.platform == "win32":  # which cannot wait on a pipe
        time.sleep(0.001)
        return False
    with selectors.PollSelector() as selector:
        selector.register(pipe, event)
        return bool(selector.select(_IDLE_SECONDS))
