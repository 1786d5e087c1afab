"""agentd with many sessions and many clients, and with nothing to do."""

from __future__ import annotations

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import processes
from model import Request
from peers.agentd import Agentd
from registry import AtMost, Equal, workload
from replies import Json, Reply
from rig import Rig, deltas, median_ms, sampling_memory, words


@workload("scale-streams", peers=("agentd",), peak_mib=AtMost(300), share_kept=AtMost(0.25), intact=Equal(1000))
def many_streams(rig: Rig[Agentd]) -> Json:
    """1,000 sessions, each sent 20 deltas 100 ms apart once all of them have called the model."""
    rig.warm()
    client, reply, all_calling = rig.peer.client, Reply(words(20), delay=0.1), threading.Barrier(1000, timeout=120)

    def script(_: Request) -> Reply:
        all_calling.wait()
        return reply

    rig.model.script = script
    with sampling_memory(rig.peer) as memory:
        sessions = [rig.peer.new_session(rig.repo) for _ in range(1000)]
        before, began = rig.peer.cpu_ms(), time.monotonic()
        for session in sessions:
            client.submit(session, "talk")
        for session in sessions:
            client.wait(session, "done", timeout=120)
        result = {"wall_s": time.monotonic() - began, "cpu_ms": rig.peer.cpu_ms() - before}
    client.close()
    time.sleep(15)
    intact = sum("".join(e.text for e in deltas(client, session)) == "".join(reply.chunks) for session in sessions)
    return result | {
        "intact": intact,
        "base_mib": memory[0],
        "peak_mib": max(memory),
        "after_15_s_mib": (after := rig.peer.memory_mib()),
        "share_kept": (after - memory[0]) / (max(memory) - memory[0]),
    }


@workload("scale-clients", peers=("agentd",), intact=Equal(100))
def many_clients(rig: Rig[Agentd]) -> Json:
    """100 connections follow one reply of 200 deltas, 5 ms apart: the ideal is 1 s."""
    session, reply = rig.warm(), Reply(words(200), delay=0.005)
    clients = [rig.peer.connect() for _ in range(100)]
    for client in clients:
        client.attach(session, rig.repo)
    rig.play(reply)
    before, turn = rig.peer.cpu_ms(), rig.peer.prompt(session, "talk")
    ended = max(client.wait(session, "done", timeout=60).at for client in clients)
    intact = sum("".join(e.text for e in deltas(client, session)) == "".join(reply.chunks) for client in clients)
    return {"wall_s": ended - turn.submitted, "cpu_ms": rig.peer.cpu_ms() - before, "intact": intact}


@workload("scale-stored", peers=("agentd",), list_ratio=AtMost(1.25), start_ratio=AtMost(1.25))
def many_stored(rig: Rig[Agentd]) -> Json:
    """Listing and start-up with 1,000 stored sessions of one turn, then 10,000. A quarter is left for noise."""

    def restart_ms() -> float:
        rig.peer.stop()
        return rig.peer.start() * 1000

    original = rig.warm()
    result: Json = {}
    for added, total in ((1000, 1000), (9000, 10_000)):
        with ThreadPoolExecutor(32) as pool:
            list(pool.map(lambda _: rig.peer.client.call("session/fork", sessionId=original), range(added)))
        result[f"start_{total}_ms"] = median(restart_ms() for _ in range(11))
        result[f"list_{total}_ms"] = median_ms(lambda: rig.peer.client.call("session/list"))
    ratios = {f"{name}_ratio": result[f"{name}_10000_ms"] / result[f"{name}_1000_ms"] for name in ("start", "list")}
    return result | ratios


@workload("scale-status", peers=("agentd",), status_ms=AtMost(10))
def status(rig: Rig[Agentd]) -> Json:
    """`agentctl status`, from exec to exit."""
    rig.warm()
    return {"status_ms": median_ms(lambda: rig.peer.agentctl("status"))}


@workload("scale-asleep", peers=("agentd",), wakeups_in_20_s=Equal(0))
def asleep(rig: Rig[Agentd]) -> Json:
    """From 15 s after a turn, when spare threads have ended, with its client still connected."""
    rig.warm()
    time.sleep(15)
    before = processes.wakeups(rig.peer.pids())
    time.sleep(20)
    return {"wakeups_in_20_s": processes.wakeups(rig.peer.pids()) - before}
