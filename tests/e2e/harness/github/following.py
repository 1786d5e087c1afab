"""The part of GitHub's REST API with which agentd follows a pull request."""

import time
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from graphql import Json
from world import LOGIN, MAIN, World

LOG_LINE = "2025-01-02T03:04:05.0000000Z {}\n"


def commit_of(world: World, name: str) -> str:
    """The main repository has the commits of its pull requests, from forks too."""
    for fork in world.permissions.keys() - {MAIN}:
        world.git(MAIN, "fetch", "--quiet", str(world.folder / f"{fork}.git"), "+refs/heads/*:refs/forks/*")
    return world.git(MAIN, "rev-parse", "--verify", "--quiet", unquote(name)).strip()


def pull(world: World, number: str) -> Json:
    row = world.pulls[int(number) - 100]
    repository, branch = world.head_of(row["head"])
    head = commit_of(world, row.get("shown_head") or world.tip(repository, branch))
    merged = world.git(MAIN, "merge-tree", "--write-tree", row["base"], head)
    updated = time.gmtime(time.time() - row.get("quiet", 3600))
    return {
        "state": "open" if row["state"] == "OPEN" else "closed",
        "merged": row["state"] == "MERGED",
        "title": row["title"],
        "body": row["body"],
        "user": {"login": LOGIN, "type": "User"},
        "head": {"ref": branch, "sha": head, "repo": {"full_name": repository}},
        "base": {"ref": row["base"], "sha": "stale", "repo": {"full_name": MAIN}},
        "mergeable": "CONFLICT" not in merged,
        "requested_reviewers": row.get("reviewers", []),
        "updated_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", updated),
    }


def results(world: World, name: str) -> dict[str, str | None]:
    """Each job's conclusion, or `None` while it runs."""
    if world.ci != "done":
        return dict.fromkeys(world.jobs if world.ci == "running" else [])
    text = world.git(MAIN, "grep", "-h", "", commit_of(world, name))
    return {job: "failure" if word in text else "success" for job, word in world.jobs.items()}


def check_runs(world: World, _: Json, name: str) -> tuple[str, list[Json]]:
    numbered = enumerate(results(world, name).items())
    runs = [{"id": number, "name": job, "conclusion": result} for number, (job, result) in numbered if job != "docs"]
    return "check_runs", [run | {"app": {"slug": "github-actions"}} for run in runs]


def statuses(world: World, _: Json, name: str) -> tuple[str, list[Json]]:
    states = [result or "pending" for job, result in results(world, name).items() if job == "docs"]
    return "statuses", [{"context": "docs", "state": state, "description": "Remove STALE"} for state in states]


def job_log(world: World, _: Json, number: str) -> str:
    word = list(world.jobs.values())[int(number)]
    lines = [*["Downloading a package"] * 5000, f"\x1b[31mRemove {word}\x1b[0m", "##[error]Exit code 1", "Cleaning up"]
    return "".join(map(LOG_LINE.format, lines))


def listing(kind: str) -> Callable[..., list[Json]]:
    return lambda world, _, number: [row for row in world.discussion if (row["kind"], row["on"]) == (kind, int(number))]


def post(world: World, given: Json, number: str, thread: str = "") -> Json:
    place: Json = {"in_reply_to_id": int(thread)} if thread else {}
    return {"id": world.write("line" if thread else "comment", LOGIN, given["body"], int(number), **place)}


def permission(world: World, _: Json, user: str) -> Json | None:
    return {"permission": world.access[user]} if user in world.access else None


REPO = f"/repos/{MAIN}"
ROUTES: list[tuple[str, str, Callable[..., Any]]] = [
    ("GET", r"/user", lambda *_: {"login": LOGIN, "type": "User"}),
    ("GET", rf"{REPO}/pulls/(\d+)/comments", listing("line")),
    ("GET", rf"{REPO}/pulls/(\d+)/reviews", listing("review")),
    ("GET", rf"{REPO}/issues/(\d+)/comments", listing("comment")),
    ("POST", rf"{REPO}/pulls/(\d+)/comments/(\d+)/replies", post),
    ("POST", rf"{REPO}/issues/(\d+)/comments", post),
    ("GET", rf"{REPO}/commits/(.+)/check-runs", check_runs),
    ("GET", rf"{REPO}/commits/(.+)/status", statuses),
    ("GET", rf"{REPO}/actions/runs", lambda *_: ("workflow_runs", [])),
    ("GET", rf"{REPO}/actions/jobs/(\d+)/logs", job_log),
    ("GET", rf"{REPO}/collaborators/(.+)/permission", permission),
]
