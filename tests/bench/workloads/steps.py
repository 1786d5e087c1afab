"""The cost of one shell step, with and without a sandbox."""

from __future__ import annotations

import itertools
import os
import re
from statistics import median

from history import extends
from model import Request
from peers.base import Peer
from registry import Equal, OfCodex, workload
from replies import Json, Reply
from rig import OK, Rig, median_ms


@workload("steps-floor", peers=("agentd",))
def synced_write(rig: Rig[Peer]) -> Json:
    """What the disk takes to sync 4 KiB. A step needs one sync, so it can be no faster."""
    with (rig.repo / "synced").open("ab", buffering=0) as file:

        def append() -> None:
            file.write(bytes(4096))
            os.fsync(file.fileno())

        return {"sync_ms": median_ms(append)}


@workload("steps-50", ms_per_step=OfCodex(3), prefix_breaks=Equal(0))
def short_turn(rig: Rig[Peer]) -> Json:
    return tool_steps(rig, 50)


@workload("steps-300", prefix_breaks=Equal(0))
def long_turn(rig: Rig[Peer]) -> Json:
    return tool_steps(rig, 300)


@workload("steps-sandboxed", peers=("agentd", "codex"), ms_per_step=OfCodex(5))
def sandboxed_turn(rig: Rig[Peer]) -> Json:
    rig.peer.sandboxed = True
    return tool_steps(rig, 50)


def tool_steps(rig: Rig[Peer], count: int) -> Json:
    """A step is the time from one model request to the next."""
    rig.warm()
    session, steps = rig.peer.new_session(rig.repo), itertools.count()
    rig.settle()
    windows = [(0, 10), (40, 50)] + [(count - 10, count)] * (count > 50)
    cpu: dict[int, float] = {}

    def script(_: Request) -> Reply:
        step = next(steps)
        if any(step in window for window in windows):
            cpu[step] = rig.peer.cpu_ms()
        return rig.shell(f"echo out$((1000 + {step}))") if step < count else OK

    rig.model.script = script
    turn = rig.peer.prompt(session, "work")
    requests = rig.model.requests
    assert len(requests) == count + 1, len(requests)
    assert len(set(re.findall(rb"out1\d{3}", requests[-1].raw))) == count, "some commands did not run"
    gaps = [(b.arrived - a.arrived) * 1000 for a, b in itertools.pairwise(requests)]
    result: Json = {
        "wall_s": turn.ended - turn.submitted,
        "ms_per_step": sum(gaps) / count,
        "cpu_ms_per_step": (cpu[count] - cpu[0]) / count,
    }
    for low, high in windows:
        result[f"steps_{low + 1}_{high}_median_ms"] = median(gaps[low:high])
        result[f"steps_{low + 1}_{high}_cpu_ms"] = (cpu[high] - cpu[low]) / (high - low)
    return result | {
        "end_mib": rig.peer.memory_mib(),
        "model_connections": len({r.connection for r in requests}),
        "prefix_breaks": sum(not extends(a, b) for a, b in itertools.pairwise(requests)),
    }
