"""What a long log costs a session."""

from __future__ import annotations

import itertools
import time
from statistics import median

from model import Request
from peers.agentd import Agentd
from registry import AtMost, workload
from replies import Json, Reply
from rig import Rig

STEPS = 3400
EVENTS_PER_STEP = 3


@workload("long-session", peers=("agentd",), step_ratio=AtMost(1.5), reopen_ms=AtMost(100))
def long_session(rig: Rig[Agentd]) -> Json:
    """One turn of over 10,000 events in a 16k window, which is full from about the 30th step on."""
    rig.peer.window = 16_000
    rig.peer.settings = f"budget.calls = {2 * STEPS}"
    rig.warm()
    session, steps, arrivals = rig.peer.new_session(rig.repo), itertools.count(), list[float]()

    def script(request: Request) -> Reply:
        rig.model.requests.clear()
        if b"You write the summary" in request.raw:
            return Reply(["Numbers were counted."])
        arrivals.append(request.arrived)
        step = next(steps)
        return rig.shell(f"seq {100_000 + step} {100_200 + step}") if step < STEPS else Reply(["ok"])

    def step_ms(at_event: int) -> float:
        near = arrivals[at_event // EVENTS_PER_STEP - 50 : at_event // EVENTS_PER_STEP + 50]
        return median(later - earlier for earlier, later in itertools.pairwise(near)) * 1000

    def reopen_ms() -> float:
        rig.peer.stop()
        rig.peer.start()
        began = time.monotonic()
        rig.peer.client.call("session/brief", sessionId=session)
        return (time.monotonic() - began) * 1000

    rig.model.script = script
    assert rig.peer.prompt(session, "work", timeout=600).text.endswith("ok")
    early, late = step_ms(300), step_ms(10_000)
    return {
        "events": rig.peer.client.call("session/get", sessionId=session)["lastSeq"],
        "step_at_300_ms": early,
        "step_at_10000_ms": late,
        "step_ratio": late / early,
        "reopen_ms": median(reopen_ms() for _ in range(5)),
    }
