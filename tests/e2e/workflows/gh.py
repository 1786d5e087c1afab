#!/usr/bin/env python3
"""Stands in for gh 2.102: the commands, flags and fields that the built-in workflows use, as its help has them.

Its data is in the folder $HUB. Like gh it needs the user's login, which the sandbox hides. Unlike GitHub it takes a
second pull request for one branch, so that a test can see one.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

Json = dict[str, Any]
HUB = Path(os.environ["HUB"])
URL = "https://hub.example/acme/app"


def parse() -> argparse.Namespace:
    flags = {
        "issue list": ["--milestone", "--state", "--limit", "--json", "--jq"],
        "issue view": ["which", "--json"],
        "pr create": ["--head", "--base", "--title", "--body-file"],
        "pr list": ["--head", "--state", "--json", "--jq"],
        "pr diff": ["which", "--color"],
        "pr view": ["which", "--json"],
        "pr comment": ["which", "--body-file"],
    }
    command = " ".join(sys.argv[1:3])
    parser = argparse.ArgumentParser(prog=f"gh {command}", allow_abbrev=False)
    for flag in flags[command]:
        parser.add_argument(flag)
    parser.set_defaults(command=command)
    return parser.parse_args(sys.argv[3:])


def rows(name: str) -> list[Json]:
    path = HUB / name
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def add(name: str, row: Json) -> None:
    with (HUB / name).open("a") as file:
        file.write(json.dumps(row) + "\n")


def pick(row: Json, fields: str) -> Json:
    return {field: row[field] for field in fields.split(",")}


def main() -> None:
    args = parse()
    if not (Path.home() / ".config/gh/hosts.yml").read_text():
        sys.exit("To get started with GitHub CLI, please run:  gh auth login")
    issues = [issue | {"url": f"{URL}/issues/{issue['number']}"} for issue in rows("issues")]
    match args.command:
        case "issue list" if args.state == "open" and args.jq == "map(.body |= .[:1000])":
            found = [issue for issue in reversed(issues) if issue["milestone"] == args.milestone][: int(args.limit)]
            print(json.dumps([pick(issue | {"body": issue["body"][:1000]}, args.json) for issue in found]))
        case "issue view":
            print("Notice: [old] fields are going away", file=sys.stderr, flush=True)
            found = [issue for issue in issues if str(issue["number"]) == args.which]
            if not found:
                sys.exit(f"GraphQL: Could not resolve to an issue with the number of {args.which}.")
            print(json.dumps(pick(found[0], args.json)))
        case "pr create" if args.body_file == "-" and args.title:
            for branch in (args.head, args.base or "main"):
                subprocess.run(["git", "-C", HUB / "remote.git", "show-ref", "--quiet", branch], check=True)
            url = f"{URL}/pull/{100 + len(rows('pulls'))}"
            body = sys.stdin.read()
            add("pulls", {"url": url, "head": args.head, "base": args.base, "title": args.title, "body": body})
            print("Warning: 1 uncommitted change", file=sys.stderr, flush=True)
            print(url)
        case "pr list" if (args.state, args.json, args.jq) == ("all", "url", ".[].url"):
            print("".join(f"{pull['url']}\n" for pull in rows("pulls") if pull["head"] == args.head), end="")
        case "pr diff" if args.color == "never":
            print((HUB / f"{args.which}.diff").read_text())
        case "pr view":
            print(json.dumps(pick({"comments": rows("comments")}, args.json)))
        case "pr comment" if args.body_file == "-":
            add("comments", {"on": args.which, "body": sys.stdin.read()})
        case _:
            sys.exit(f"the stand-in does not know these values: {args}")


if __name__ == "__main__":
    main()
