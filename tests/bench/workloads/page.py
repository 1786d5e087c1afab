"""How soon the page is usable in Chromium: from the start of a load with an empty cache, as the median of five."""

from __future__ import annotations

import itertools
import json
import re
import subprocess
import time
from pathlib import Path
from statistics import median

from model import Request
from peers.agentd import Agentd
from registry import AtMost, workload
from replies import Json, Reply
from rig import OK, Rig, until

TESTS = Path(__file__).parents[2]
USABLE = AtMost(1000)
REVIEW_TASKS, FILES_PER_TASK = 10, 50
EVENTS = 5000
TASKS = 1000
PARALLEL = 8


def usable_ms(rig: Rig[Agentd], path: str, *steps: Json) -> float:
    """A step names what must be on the screen, and whether it is then clicked."""
    link = rig.peer.agentctl("web", "--no-open").strip()
    rig.settle()
    command = ["node", str(TESTS / "bench/page.mjs"), link, path, json.dumps(steps)]
    times: list[float] = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return median(times)


def completed_run(rig: Rig[Agentd], tasks: list[Json]) -> str:
    """Runs tasks whose agents each run the line after `DO:` in their prompt."""

    def agent(request: Request) -> Reply:
        rig.model.requests.clear()
        line = re.search(r"DO: (.*?) #", json.dumps(request.body["input"][-1]))
        return rig.shell(line[1]) if line else OK

    def has_ended() -> bool:
        time.sleep(0.5)
        return bool(client.call("run/get", runId=run)["status"] != "running")

    rig.peer.start()
    rig.model.script = agent
    client = rig.peer.client
    client.call("task/import", cwd=str(rig.repo), tasks=tasks)
    run: str = client.call("task/run", cwd=str(rig.repo), parallel=PARALLEL, maxCost=1000)["runId"]
    until(has_ended, timeout=3600)
    if (ended := client.call("run/get", runId=run))["verification"] != "passed":
        raise RuntimeError(f"the run is {ended['status']}: {ended.get('reason')}")
    return run


@workload("page-review", peers=("agentd",), usable_ms=USABLE)
def review(rig: Rig[Agentd]) -> Json:
    """500 files of 100 lines in 10 tasks: until all are listed beside their proofs, and a click has opened a diff."""
    write = "mkdir part{0}; for n in $(seq {1}); do seq -f 'value_{0}_%g = '$n 100 > part{0}/file_$n.py; done"
    tasks = [
        {"title": f"Part {n}", "prompt": f"DO: {write.format(n, FILES_PER_TASK)} #", "verify": f"test -d part{n}"}
        for n in range(REVIEW_TASKS)
    ]
    listed = {"selector": ".file-toggle", "count": REVIEW_TASKS * FILES_PER_TASK, "click": True}
    proofs = {"selector": ".review-proof", "count": REVIEW_TASKS, "text": "Passed"}
    diff = {"selector": ".diff-added", "count": 100}
    return {"usable_ms": usable_ms(rig, f"/run/{completed_run(rig, tasks)}/review", proofs, listed, diff)}


@workload("page-transcript", peers=("agentd",), usable_ms=USABLE)
def transcript(rig: Rig[Agentd]) -> Json:
    """A session of over 5,000 events: until its last answer and the prompt's field are shown."""
    rig.peer.window = 16_000
    rig.peer.settings = f"budget.calls = {EVENTS}"
    rig.warm()
    session, steps = rig.peer.new_session(rig.repo), itertools.count()

    def script(request: Request) -> Reply:
        rig.model.requests.clear()
        if b"You write the summary" in request.raw:
            return Reply(["Numbers were counted."])
        # A step is a message, the start of a call and its end.
        if (step := next(steps)) * 3 > EVENTS:
            return Reply(["All is counted."])
        return Reply([f"Next, I count from **{step}**."], [rig.peer.shell_call(f"seq {step} {step + 20}")])

    rig.model.script = script
    rig.peer.prompt(session, "count", timeout=1200)
    shown = [{"selector": ".transcript", "text": "All is counted."}, {"selector": ".dock textarea"}]
    return {
        "events": rig.peer.client.call("session/get", sessionId=session)["lastSeq"],
        "usable_ms": usable_ms(rig, f"/session/{session}", *shown),
    }


@workload("page-run", peers=("agentd",), usable_ms=USABLE)
def run(rig: Rig[Agentd]) -> Json:
    """1,000 tasks that have landed: until the list and the timeline are shown, and a click has opened a task."""
    tasks = [
        {
            "name": f"t{n}",
            "title": f"Task {n}",
            "prompt": f"DO: echo {n} > lane{n % PARALLEL} #",
            "verify": f"test $(cat lane{n % PARALLEL}) -ge {n}",
            "dependsOn": [f"t{n - PARALLEL}"] if n >= PARALLEL else [],
        }
        for n in range(TASKS)
    ]
    steps: list[Json] = [
        {"selector": ".section-count", "text": str(TASKS)},
        {"selector": ".timeline-attempts span"},
        {"selector": ".run-list a", "click": True},
        {"selector": "dialog .run-attempts"},
    ]
    return {"usable_ms": usable_ms(rig, f"/run/{completed_run(rig, tasks)}", *steps)}
