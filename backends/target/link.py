"""The connection to one run of the agent: how it is copied and started, its messages, and how it can end.

The target's command is only asked to start `sh`, which reads all else from its input. So nothing has to be quoted for
`ssh` or `adb`, which both join their arguments with spaces. That shell outlives the agent, says how it has ended, and
removes its folder. If the stream ends without those words, it is the connection that has failed, and not a kernel.
"""

import contextlib
import fcntl
import os
import re
import secrets
import select
import shlex
import signal
import struct
import subprocess
import tempfile
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from string import Template
from typing import IO, NamedTuple

from kerncheck.framework.case import connection
from kerncheck.framework.model.errors import DeviceLost, MachineError
from kerncheck.framework.model.targets import Target

_SECONDS_TO_START = 60
_SECONDS_OF_SILENCE = 15  # a busy agent sends a sign of life four times a second
_PIPE_BYTES = 1 << 20
_HEADER = struct.Struct("<cQQQ")
_FROM_OUTSIDE = signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM

# The braces make the shell read all of it before it runs any. No line of it, if a terminal echoes it, is a marker.
_SCRIPT = Template(r"""{
say() { printf '\n%s %s\n' $name "$$*"; }
if [ -t 0 ] || [ -t 1 ]; then say terminal; exit; fi
ulimit -c 0
trap 'rm -rf "$$folder"' EXIT
trap exit HUP INT PIPE TERM
for parent in "$$TMPDIR" /data/local/tmp /tmp "$$HOME"; do
    folder=
    case $$parent in /*) mkdir -m 700 "$$parent/$name" 2>/dev/null || continue;; *) continue;; esac
    folder=$$parent/$name
    { echo >"$$folder/agent" && chmod 700 "$$folder/agent" && "$$folder/agent"; } 2>/dev/null && break
    rm -rf "$$folder"
    folder=
done
if [ -z "$$folder" ]; then say homeless; exit; fi
say ready "$$(uname -m)" "$$folder"
head -c $size >"$$folder/agent" 2>"$$folder/log" &&
{ [ $$(wc -c <"$$folder/agent") -eq $size ] || exit; } &&
LD_LIBRARY_PATH=$$folder$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH} \
    $command "$$folder/agent" "$$folder" $argument 2<>"$$folder/log"
say ended $$?
head -c 65536 "$$folder/log"
exit
}
""")
_REFUSALS = {
    b"terminal": "its command makes a terminal, which damages binary data. Leave out -t. adb needs Android 9 or later",
    b"homeless": "it has no folder in which a program can be stored and run. Set TMPDIR there",
}


class Crash(DeviceLost):
    """The agent has died of what it was asked to run. `log` is what it has printed."""

    def __init__(self, text: str, log: str = "") -> None:
        super().__init__(text)
        self.log = log


class AgentReply(NamedTuple):
    content: memoryview
    log: str
    seconds: float


class Link:
    """It copies `program` to the target, and starts it. Raises MachineError, which may be a ConnectionLost."""

    def __init__(
        self, target: Target, program: bytes, launcher: Sequence[str], variables: Mapping[str, str], argument: int
    ) -> None:
        self._target, self._name = target, f"kerncheck-{secrets.token_hex(8)}"
        self._received = bytearray()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - the command writes to it until it ends
        # In a session of its own, it outlives a worker that is killed, and so the shell can clean up.
        self._process = subprocess.Popen(
            [*target.run, "sh"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            bufsize=0,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin.fileno(), self._process.stdout.fileno()
        self._owner, self._patience = os.getpid(), _SECONDS_TO_START
        self.close = weakref.finalize(self, _close, self._process, self._errors, self._owner)
        for pipe in self._input, self._output:
            os.set_blocking(pipe, False)
            with contextlib.suppress(OSError):  # a user may have only so many large ones
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

        command = [*(f"{name}={shlex.quote(value)}" for name, value in variables.items()), shlex.join(launcher)]
        script = _SCRIPT.substitute(name=self._name, size=len(program), command=" ".join(command), argument=argument)
        with self._closed_by_errors():
            self._send(os.fsencode(script))
            machine, self.folder = self._await_shell()
        try:
            self.greeting = self.exchange(program).content
        except Crash as crash:
            raise MachineError(
                f"kerncheck's agent does not start on {target.name}, a machine of the kind {machine}.\n"
                f"{crash.log or crash}\n"
                f"Unless that names another cause, check that `{shlex.join(target.cc)}` builds for that machine and "
                "its C library."
            ) from None
        self._patience = _SECONDS_OF_SILENCE

    @property
    def is_open(self) -> bool:
        """A forked child needs one of its own."""
        return self.close.alive and self._owner == os.getpid()

    def exchange(self, request: bytes) -> AgentReply:
        """Raises Crash or ConnectionLost, and is then closed."""
        received = self._received
        with self._closed_by_errors():
            self._send(request)
            while True:
                while received.startswith(b"."):
                    del received[0]
                if received and not received.startswith(b"R"):
                    raise self._ending()
                if len(received) >= _HEADER.size:
                    _, size, log_size, nanoseconds = _HEADER.unpack_from(received)
                    if len(received) >= (end := _HEADER.size + size):
                        break
                if not self._receive():
                    raise self._ending()
        self._received, log = received[end:], received[end - log_size : end].decode(errors="replace")
        return AgentReply(memoryview(received)[_HEADER.size : end - log_size], log, nanoseconds * 1e-9)

    def check(self) -> None:
        """Raises as `exchange` does, if the agent has ended since. A thread that a kernel has left can do that."""
        pipes = select.poll()
        pipes.register(self._output, select.POLLIN)
        if pipes.poll(0):
            with self._closed_by_errors():
                raise self._ending()

    @contextlib.contextmanager
    def _closed_by_errors(self) -> Iterator[None]:
        """After one, such as Ctrl-C, nobody knows where in a message the streams are."""
        try:
            yield
        except BaseException:
            self.close()
            raise

    def _await_shell(self) -> tuple[str, str]:
        """The kind of machine, and the agent's folder. Whatever the login has printed is dropped."""
        while not (found := self._said(rb"(\w+) ?(\S*) ?(.*)\n")):
            if not self._receive():
                raise self._lost("its command has ended")
        word, machine, folder = found.groups()
        if refusal := _REFUSALS.get(b"terminal" if folder.endswith(b"\r") else word):
            raise MachineError(f"The target {self._target.name} cannot be used: {refusal}.")
        del self._received[: found.end()]
        return os.fsdecode(machine), os.fsdecode(folder)

    def _said(self, pattern: bytes) -> re.Match[bytes] | None:
        return re.search(f"{self._name} ".encode() + pattern, bytes(self._received))

    def _send(self, data: bytes) -> None:
        """If the other end has gone, its last words tell why."""
        unsent = memoryview(data)
        while unsent:
            try:
                unsent = unsent[os.write(self._input, unsent) :]
            except BlockingIOError:
                if self._output in self._wait(for_room=True) and not self._receive():
                    return
            except BrokenPipeError:
                return

    def _receive(self) -> bool:
        """False at the end of the stream."""
        self._wait()
        self._received += (chunk := os.read(self._output, _PIPE_BYTES))
        return bool(chunk)

    def _wait(self, for_room: bool = False) -> list[int]:
        """The pipes that are ready."""
        pipes = select.poll()
        pipes.register(self._output, select.POLLIN)
        if for_room:
            pipes.register(self._input, select.POLLOUT)
        if not (events := pipes.poll(1000)):
            connection.hear_silence(True)
            if not (events := pipes.poll(1000 * (self._patience - 1))):
                raise self._lost(f"it has not answered for {self._patience} s")
            connection.hear_silence(False)
        return [pipe for pipe, _ in events]

    def _ending(self) -> Exception:
        """Why no reply has come."""
        deadline = time.monotonic() + self._patience
        while not (found := self._said(rb"ended (\d+)\n")):
            if not self._receive():
                return self._lost("its command has ended")
            if time.monotonic() > deadline:
                return self._lost("something else writes to its command's output")
        self._process.stdin.close()  # type: ignore[union-attr]
        while self._receive():
            pass
        log = re.sub(r"(?m)^qemu: uncaught.*\n", "", self._received[found.end() :].decode(errors="replace")).strip()
        status, subject = int(found[1]), f"Its process on {self._target.name}"
        if (number := status - 128) not in set(signal.Signals):
            last_words = re.search("kerncheck's agent (cannot .*)", log)
            return Crash(f"{subject} {last_words[1] if last_words else f'exited with code {status}.'}", log)
        death = f"{signal.Signals(number).name} ({signal.strsignal(number)})"
        if number in _FROM_OUTSIDE:
            hint = ", which the system sends when memory runs out" if number == signal.SIGKILL else ""
            return self._lost(f"the agent there got {death}{hint}")
        hint = " The processor may lack an extension that the kernel uses." if number == signal.SIGILL else ""
        return Crash(f"{subject} died of {death}.{hint}", log)

    def _lost(self, cause: str) -> Exception:
        printed = os.pread(self._errors.fileno(), 1 << 16, 0).decode(errors="replace").strip().splitlines()[-5:]
        trial = shlex.join([*self._target.run, "true"])
        check = f"Check that `{trial}` works and asks for nothing. " if self._target.run else ""
        text = f"There is no connection to {self._target.name}: {cause}. {check}`kerncheck run --resume` then goes on."
        return connection.lost("\n  ".join([text, *printed]))


def _close(process: "subprocess.Popen[bytes]", errors: IO[bytes], owner: int) -> None:
    """The agent ends when its input does."""
    for stream in process.stdin, process.stdout, errors:
        assert stream
        stream.close()
    if os.getpid() == owner:
        try:
            process.wait(1.5)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
