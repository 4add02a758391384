"""Call the methods of an object that lives in a child process, and trust nothing that comes back.

    worker = Worker(nursery.start(serve), make_runner, explain, timeout=60)
    report = worker.call(Runner.call, inputs)

A request is a pickle. A reply is JSON, which must fit the method's return annotation.
"""

import contextlib
import faulthandler
import os
import pickle
import secrets
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from harness_min.isolation import messages
from harness_min.isolation.channel import Channel, Idle
from harness_min.isolation.supervisor import START_SECONDS, Child, StartError

Service = TypeVar("Service")
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Explain = Callable[[BaseException], tuple[str, str]]  # an error's reason code, and its message

_LOG_KEPT = 2000
_LOG_LIMIT = 2**22  # endless printing must not fill the disk
_DYING_SECONDS = 5  # between a closed channel and an exit status, on a busy machine


class WorkerError(Exception):
    """A call gave no result."""


class Raised(WorkerError):
    """The method raised. `reason` is what `explain` made of it."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Died(WorkerError):
    """The process is gone. The message says how, as in "exited with status 1"."""


class TimedOut(WorkerError):
    """The worker has used up its time."""


class Garbled(WorkerError):
    """What came back is not the answer to the question."""


class Unsendable(WorkerError):
    """An argument cannot be pickled."""


@dataclass
class _Reply:
    ticket: str
    value: Any = None
    reason: str | None = None  # if the method raised; `value` is then the message


class Worker(Generic[Service]):
    """`child` runs `serve`. There, `create()` makes the object. All calls share one `timeout`."""

    def __init__(
        self,
        child: Child,
        create: Callable[[], Service],
        explain: Explain,
        timeout: float,
        idle: Idle = lambda: None,
    ) -> None:
        self.seconds = 0.0  # how long its calls have taken, in all
        self._child, self._timeout, self._idle = child, timeout, idle
        self._started = False
        self._deadline = time.monotonic() + START_SECONDS
        try:
            self._post(pickle.dumps((os.getcwd(), [str(entry) for entry in sys.path])))
            self._post(pickle.dumps(explain))
            self._send(create)  # it starts its device while the caller gets on with other things
        except BaseException:
            child.close()
            raise

    def call(
        self,
        method: Callable[Concatenate[Service, Arguments], Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        self._await_start()
        started = time.monotonic()
        self._deadline = started + self._timeout - self.seconds
        try:
            self._send((method, args, kwargs))
            result: Result = self._receive(messages.hints(method)["return"])
            return result
        finally:
            self.seconds += time.monotonic() - started

    def log(self) -> str:
        """Return the end of what it printed."""
        return self._child.printed(_LOG_KEPT).split("\nExtension modules:")[0].strip()

    def dismiss(self) -> None:
        """Begin to end it, so that several can exit at once. `close` waits for that."""
        self._child.dismiss()

    def close(self) -> None:
        self._child.close()

    def _await_start(self) -> None:
        if not self._started:
            self._deadline = time.monotonic() + START_SECONDS
            try:
                self._receive(type(None))
            except WorkerError as error:
                why = error if isinstance(error, Raised) else f"It {error}.\n{self.log()}"
                raise StartError(f"A worker could not start. {why}".strip()) from error
            self._started = True

    def _send(self, request: object) -> None:
        self._ticket = secrets.token_hex(8)
        try:
            body = pickle.dumps(request)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise Unsendable(str(error)) from None
        # Wrapped twice, so that a request which fails to unpickle can still be answered.
        self._post(pickle.dumps((self._ticket, body)))

    def _post(self, message: bytes) -> None:
        with contextlib.suppress(BrokenPipeError, EOFError):  # reading the reply tells why
            self._child.channel.send(message, self._waiting)

    def _receive(self, kind: Any) -> Any:
        try:
            message = self._child.channel.receive(messages.LIMIT, self._waiting)
            reply = messages.decode(_Reply, message)
            if reply.ticket != self._ticket:
                raise ValueError("the answer to another question")
            if reply.reason is not None:
                raise Raised(reply.reason, messages.convert(str, reply.value))
            return messages.convert(kind, reply.value)
        except EOFError:
            raise Died(fate(self._child.wait(_DYING_SECONDS))) from None
        except ValueError as error:
            raise Garbled(f"sent {error}") from None

    def _waiting(self) -> None:
        self._idle()
        if self._child.printed_bytes() > _LOG_LIMIT:
            self._child.forget_printed()
        if not self._child.running:
            raise EOFError
        if time.monotonic() > self._deadline:
            raise TimedOut("ran out of time")


def fate(status: int | None) -> str:
    """Put a child's exit status into words."""
    if status is None:
        return "closed its connection"
    if status - 128 in signal.valid_signals():
        return f"was killed by a signal ({signal.strsignal(status - 128)})"
    return f"exited with status {status}"


def serve(channel: Channel) -> None:
    """The child's side: make the object, then answer requests until the owner hangs up."""
    folder, sys.path[:] = pickle.loads(channel.receive())
    explain = pickle.loads(channel.receive())
    os.chdir(folder)
    sys.dont_write_bytecode = True
    faulthandler.enable()
    service = None
    while True:
        ticket, body = pickle.loads(channel.receive())
        try:
            if service is None:
                service, value = pickle.loads(body)(), None
            else:
                method, args, kwargs = pickle.loads(body)
                value = method(service, *args, **kwargs)
            reply = messages.encode(_Reply(ticket, value))
        except BaseException as error:
            reason, message = explain(error)
            reply = messages.encode(_Reply(ticket, message, reason))
        channel.send(reply)
