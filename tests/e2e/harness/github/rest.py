"""The part of GitHub's REST API that `gh` uses for agentd. A function that returns `None` answers with 404."""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

import following
from graphql import Json
from world import MAIN, World


def branch(world: World, _: Json, repository: str, name: str) -> Json | None:
    commit = world.tip(repository, unquote(name))
    return {"name": name, "commit": {"sha": commit}} if commit else None


def milestones(world: World, _: Json) -> list[Json]:
    return [{"number": number, "title": title} for number, title in enumerate(world.milestones, 1)]


def pull(world: World, given: Json, number: str) -> Json | str:
    if "diff" not in given["accept"]:
        return following.pull(world, number)
    row = world.pulls[int(number) - 100]
    return world.git(MAIN, "diff", f"{row['base']}...{row['head']}")


# Each function gets the world, the request's query, JSON body and `accept` as one dict, and the
# pattern's groups. A list is paged, and so is one that comes with the name of the field that holds it.
ROUTES: list[tuple[str, str, Callable[..., Any]]] = [
    ("GET", r"/", lambda *_: {}),
    ("GET", r"/repos/([^/]+/[^/]+)/branches/(.+)", branch),
    ("GET", rf"/repos/{MAIN}/milestones", milestones),
    ("GET", rf"/repos/{MAIN}/pulls/(\d+)", pull),
    *following.ROUTES,
]
