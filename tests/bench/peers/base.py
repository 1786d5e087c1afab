"""The interface behind which each daemon is driven: subclass `Client` and `Peer` to add one."""

from __future__ import annotations

import contextlib
import http.client
import os
import socket
import subprocess
import threading
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import processes
from replies import Json, ToolCall

TARGET = Path(os.environ.get("CARGO_TARGET_DIR", "target")).absolute()
MODULES = TARGET / "peers/node_modules"


Kind = Literal["delta", "approval", "done", "other"]


@dataclass(frozen=True)
class Event:
    kind: Kind
    at: float
    text: str
    raw: Json


@dataclass(frozen=True)
class Turn:
    submitted: float
    first_delta: float | None
    last_delta: float | None
    ended: float
    deltas: int
    text: str


class Client(ABC):
    """One connection. A reader thread files the daemon's events under their session."""

    def __init__(self) -> None:
        self.events: defaultdict[str, list[Event]] = defaultdict(list)
        self._changed = threading.Condition()
        self._ended = ""

    @abstractmethod
    def new_session(self, cwd: Path, approvals: bool) -> str: ...

    @abstractmethod
    def attach(self, session: str, cwd: Path) -> Any:
        """Follows an existing session; returns whatever the daemon offers for catching up."""

    @abstractmethod
    def submit(self, session: str, text: str) -> None: ...

    @abstractmethod
    def history(self, session: str) -> Any: ...

    @abstractmethod
    def approve(self, session: str, approval: Event) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def record(self, session: str, kind: Kind, raw: Json, text: str = "") -> None:
        self.events[session].append(Event(kind, time.monotonic(), text, raw))
        if kind in ("done", "approval"):
            with self._changed:
                self._changed.notify_all()

    def pump(self, read: Callable[[], None]) -> None:
        """Runs `read` on a thread; when it stops, waiters learn why instead of timing out."""

        def run() -> None:
            try:
                read()
                reason = "end of stream"
            except (OSError, ValueError, http.client.HTTPException) as error:
                reason = repr(error)
            with self._changed:
                self._ended = reason
                self._changed.notify_all()

        threading.Thread(target=run, name="events", daemon=True).start()

    def wait(self, session: str, kind: Kind, since: int = 0, timeout: float = 300) -> Event:
        """Waits for an "approval" or "done" event at index `since` or later."""
        events, deadline = self.events[session], time.monotonic() + timeout
        with self._changed:
            while True:
                for event in events[since:]:
                    since += 1
                    if event.kind == kind:
                        return event
                if self._ended:
                    raise ConnectionError(f"events stopped: {self._ended}")
                if not self._changed.wait(deadline - time.monotonic()):
                    raise TimeoutError(f"no {kind} event in {timeout} s")


class Peer(ABC):
    """One daemon, with all its state under `home` and no inherited environment."""

    binary: Path
    client: Client
    sandboxed = False  # set before `start`

    def __init__(self, home: Path, model_url: str) -> None:
        self.home, self.model_url = home, model_url
        self.env: dict[str, str] = {}
        self._process: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def configure(self) -> tuple[list[str], dict[str, str]]:
        """Writes the configuration; returns the daemon's arguments and extra environment."""

    @abstractmethod
    def connect(self) -> Client:
        """Returns once the daemon has answered a request; raises OSError before it listens."""

    @abstractmethod
    def shell_call(self, command: str) -> ToolCall: ...

    def start(self) -> float:
        """Returns the seconds from exec to the first answered request."""
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            raise RuntimeError("use tests/bench/run, which leaves the daemons no network but loopback")
        (self.home / "tmp").mkdir(parents=True, exist_ok=True)
        arguments, extra = self.configure()
        env = {
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
            "HOME": str(self.home),
            "TMPDIR": str(self.home / "tmp"),
            **extra,
        }
        env |= {f"XDG_{d.upper()}_HOME": str(self.home / d) for d in ("config", "data", "cache", "state")}
        self.env, began = env, time.monotonic()
        with open(self.home / "daemon.log", "ab") as log:
            self._process = subprocess.Popen(
                [self.binary, *arguments],
                env=env,
                cwd=self.home,
                stdout=log,
                stderr=log,
                stdin=subprocess.DEVNULL,
                start_new_session=True,
            )
        while True:
            try:
                self.client = self.connect()
                return time.monotonic() - began
            except OSError:
                if self._process.poll() is not None or time.monotonic() - began > 60:
                    raise RuntimeError((self.home / "daemon.log").read_text()[-2000:]) from None
                time.sleep(0.0002)

    def new_session(self, cwd: Path, approvals: bool = False) -> str:
        return self.client.new_session(cwd, approvals)

    def prompt(self, session: str, text: str, timeout: float = 300) -> Turn:
        since, submitted = len(self.client.events[session]), time.monotonic()
        self.client.submit(session, text)
        done = self.client.wait(session, "done", since, timeout)
        deltas = [e for e in self.client.events[session][since:] if e.kind == "delta"]
        first, last = (deltas[0].at, deltas[-1].at) if deltas else (None, None)
        return Turn(submitted, first, last, done.at, len(deltas), "".join(e.text for e in deltas))

    def history(self, session: str) -> Any:
        return self.client.history(session)

    def pids(self) -> list[int]:
        """The daemon, then all its descendants."""
        return processes.tree(self._process.pid) if self._process else []

    def cpu_ms(self) -> float:
        return processes.cpu_ms(self.pids())

    def memory_mib(self, field: str = "Pss") -> float:
        return processes.memory_mib(self.pids(), field)

    def kill9(self) -> None:
        """Kills the daemon alone, as a crash would; its children are left to their fate."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None

    def stop(self) -> None:
        if self._process is None:
            return
        born = processes.births(self.pids()[1:])
        self._process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        self.kill9()
        processes.kill_survivors(born)
