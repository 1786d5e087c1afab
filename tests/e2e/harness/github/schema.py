"""The part of GitHub's GraphQL schema that `gh` uses for agentd."""

import re
from typing import Any

from graphql import Connection, GraphError, Json
from world import LOGIN, MAIN, URL, World


def queries(world: World) -> Json:
    return {
        "viewer": {"login": LOGIN},
        "repository": lambda owner, name: repository(world, f"{owner}/{name}"),
        "search": lambda query, **_: search(world, query),
    }


def mutations(world: World) -> Json:
    return {
        "createPullRequest": lambda input: create_pull(world, input),
        "addComment": lambda input: add_comment(world, input),
    }


def repository(world: World, name: str) -> Json:
    if name not in world.permissions:
        raise GraphError("NOT_FOUND", f"Could not resolve to a Repository with the name '{name}'.")
    is_main = name == MAIN
    issues = [issue(row) for row in reversed(world.issues) if is_main]
    pulls = [row for row in reversed(world.pulls) if is_main]

    def numbered(number: int) -> Json:
        for found in [*issues, *(pull(world, row) for row in pulls if row["number"] == number)]:
            if found["number"] == number:
                return found
        message = f"Could not resolve to an issue or pull request with the number of {number}."
        raise GraphError("NOT_FOUND", message)

    def matching_pulls(states: Any = None, headRefName: str | None = None, **_: Any) -> Connection:
        rows = [row for row in pulls if not states or row["state"] in states]
        return Connection([pull(world, row) for row in rows if headRefName in (None, world.head_of(row["head"])[1])])

    def milestone(number: int) -> Json | None:
        return (
            {"id": f"milestone-{number}", "title": world.milestones[number - 1]}
            if number <= len(world.milestones)
            else None
        )

    owner, short_name = name.split("/")
    return {
        "id": name,
        "name": short_name,
        "nameWithOwner": name,
        "owner": {"id": owner, "login": owner},
        "url": f"{URL}/{name}",
        "viewerPermission": world.permissions[name],
        "hasIssuesEnabled": is_main,
        "isArchived": False,
        "defaultBranchRef": {"name": "main"},
        "parent": None if is_main else lambda: repository(world, MAIN),
        "issue": numbered,
        "issueOrPullRequest": numbered,
        "issues": Connection(issues),
        "milestone": milestone,
        "pullRequest": numbered,
        "pullRequests": matching_pulls,
    }


def issue(row: Json) -> Json:
    return row | {"__typename": "Issue", "id": f"issue-{row['number']}"}


def pull(world: World, row: Json) -> Json:
    head, branch = world.head_of(row["head"])
    comments = [comment for comment in world.comments if comment["on"] == row["number"]]
    return row | {
        "__typename": "PullRequest",
        "id": f"pull-{row['number']}",
        "isDraft": row["draft"],
        "baseRefName": row["base"],
        "headRefName": branch,
        "headRefOid": lambda: world.tip(head, branch),
        "headRepositoryOwner": {"login": head.split("/")[0]},
        "isCrossRepository": head != MAIN,
        "closingIssuesReferences": Connection(
            [issue(it) for it in world.issues if it["number"] in row.get("linked", [])]
        ),
        "comments": Connection(comments),
        "reviewThreads": Connection([thread(it) for it in world.discussion if it["kind"] == "line"]),
    }


def thread(first: Json) -> Json:
    return {"isResolved": first.get("resolved", False), "comments": Connection([{"databaseId": first["id"]}])}


def search(world: World, query: str) -> Connection:
    def has(row: Json, key: str, value: str) -> bool:
        tests = {"label": value in row["labels"], "milestone": value == row["milestone"], "repo": value == MAIN}
        return tests.get(key, True) and (key != "state" or row["state"] == value.upper())

    terms = [(key, quoted or plain) for key, quoted, plain in re.findall(r'(\w+):(?:"([^"]*)"|([^\s)]+))', query)]
    return Connection([issue(row) for row in reversed(world.issues) if all(has(row, *term) for term in terms)])


def create_pull(world: World, given: Json) -> Json:
    head, base = given["headRefName"], given["baseRefName"]
    if given["repositoryId"] != MAIN or not world.tip(*world.head_of(head)) or not world.tip(MAIN, base):
        raise GraphError("UNPROCESSABLE", f"Head sha can't be blank, No commits between {base} and {head}")
    if len(given.get("body", "")) > 65536:
        raise GraphError("UNPROCESSABLE", "Body is too long (maximum is 65536 characters)")
    row = world.add_pull(head, given["title"], given.get("body", ""), base, draft=given.get("draft", False))
    return {"pullRequest": pull(world, row)}


def add_comment(world: World, given: Json) -> Json:
    number = int(given["subjectId"].split("-")[1])
    url = f"{URL}/{MAIN}/pull/{number}#issuecomment-{len(world.comments) + 1}"
    world.comments.append({"on": number, "body": given["body"], "url": url, "author": {"login": LOGIN}})
    return {"commentEdge": {"node": world.comments[-1]}}
