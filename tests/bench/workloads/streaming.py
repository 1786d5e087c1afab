"""How fast replies reach a client, and at what cost."""

from __future__ import annotations

import time
from concurrent.futures import ThreadPoolExecutor
from statistics import mean, median

from peers.base import Peer
from registry import Equal, OfCodex, workload
from replies import Json, Reply
from rig import Rig, sampling_memory, words


@workload("latency", to_delta_ms=OfCodex(4))
def latency(rig: Rig[Peer]) -> Json:
    """Twenty one-word turns on a warm session, 100 ms apart."""
    session, to_model, to_delta, to_end = rig.warm(), [], [], []
    before = rig.peer.cpu_ms()
    for _ in range(20):
        rig.play()
        turn = rig.peer.prompt(session, "hello")
        assert turn.first_delta and turn.text == "ok", turn
        to_model.append((rig.model.requests[0].arrived - turn.submitted) * 1000)
        to_delta.append((turn.first_delta - turn.submitted) * 1000)
        to_end.append((turn.ended - turn.submitted) * 1000)
        time.sleep(0.1)
    return {
        "to_model_ms": median(to_model),
        "to_delta_ms": median(to_delta),
        "to_delta_max_ms": max(to_delta),
        "to_end_ms": median(to_end),
        "cpu_ms_per_turn": (rig.peer.cpu_ms() - before) / 20,
    }


@workload("flood", cpu_ms=OfCodex(10), text_intact=Equal(True))
def flood(rig: Rig[Peer]) -> Json:
    """A reply of 20,000 eight-byte deltas: the mean of five, since CPU time comes in ticks."""
    rig.warm()
    runs = [flood_once(rig) for _ in range(5)]
    return {name: mean(run[name] for run in runs) for name in runs[0]} | {
        "text_intact": all(run["text_intact"] for run in runs)
    }


def flood_once(rig: Rig[Peer]) -> Json:
    session, chunks = rig.peer.new_session(rig.repo), words(20_000)
    rig.peer.prompt(session, "warm up")
    rig.settle()
    rig.play(Reply(chunks))
    before, own = rig.peer.cpu_ms(), time.process_time()
    turn = rig.peer.prompt(session, "talk")
    assert turn.first_delta and turn.last_delta
    return {
        "deltas_per_s": len(chunks) / (turn.last_delta - rig.model.requests[0].arrived),
        "wall_s": turn.ended - turn.submitted,
        "cpu_ms": rig.peer.cpu_ms() - before,
        "harness_cpu_ms": (time.process_time() - own) * 1000,
        "deltas_received": turn.deltas,
        "text_intact": turn.text == "".join(chunks),
    }


@workload(
    "concurrent", first_cpu_ms=OfCodex(5), second_cpu_ms=OfCodex(5), first_intact=Equal(50), second_intact=Equal(50)
)
def concurrent(rig: Rig[Peer]) -> Json:
    """Fifty turns at once over one client, each 200 deltas 5 ms apart: the ideal is 1 s."""
    rig.warm()
    reply = Reply(words(200), delay=0.005)
    rig.model.script = lambda _: reply
    with sampling_memory(rig.peer) as memory, ThreadPoolExecutor(50) as pool:
        before, began = rig.peer.cpu_ms(), time.monotonic()
        sessions = [rig.peer.new_session(rig.repo) for _ in range(50)]
        result: Json = {"create_ms_each": (time.monotonic() - began) * 1000 / 50}
        rig.settle()
        result["create_cpu_ms_each"] = (rig.peer.cpu_ms() - before) / 50
        for name in ("first", "second"):
            before, began = rig.peer.cpu_ms(), time.monotonic()
            turns = list(pool.map(lambda session: rig.peer.prompt(session, "talk", 120), sessions))
            result |= {
                f"{name}_wall_s": time.monotonic() - began,
                f"{name}_cpu_ms": rig.peer.cpu_ms() - before,
                f"{name}_to_delta_median_ms": median((t.first_delta or t.ended) - t.submitted for t in turns) * 1000,
                f"{name}_intact": sum(t.text == "".join(reply.chunks) for t in turns),
            }
            rig.settle()
    return result | {
        "base_mib": memory[0],
        "peak_mib": max(memory),
        "after_mib": memory[-1],
        "peak_mib_per_session": (max(memory) - memory[0]) / 50,
    }
