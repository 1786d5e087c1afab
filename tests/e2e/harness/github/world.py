"""What the mock of GitHub holds. A test calls the public methods of `World`."""

import subprocess
from pathlib import Path
from typing import Any

from graphql import Json
from reviews import Reviews

HOST = "github.localhost"
URL = f"https://{HOST}"
LOGIN = "me"
# The repository that has the issues and the pull requests.
MAIN = "acme/app"
RECORD_PUSHES = '#!/bin/sh\ncat >> "$(dirname "$0")/../../../pushes"\n'


class World(Reviews):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self.permissions: dict[str, str] = {}
        self.issues: list[Json] = []
        self.pulls: list[Json] = []
        self.comments: list[Json] = []
        self.milestones: list[str] = []
        # The name of each request so far, and of those that wait for their answer.
        self.requests: list[str] = []
        self.held: list[str] = []
        self.page_size = 100
        self.logged_in = True
        # Patterns for the names of requests.
        self.rate_limited = ""
        self.hold = ""
        self.add_repository(MAIN)

    def get(self, name: str) -> Any:
        return getattr(self, name)

    def set(self, **values: Any) -> None:
        for name, value in values.items():
            assert hasattr(self, name), name
            setattr(self, name, value)

    def add_repository(self, name: str) -> None:
        path = self.folder / f"{name}.git"
        subprocess.run(["git", "init", "--quiet", "--bare", "--initial-branch=main", path], check=True)
        hook = path / "hooks/post-receive"
        hook.write_text(RECORD_PUSHES)
        hook.chmod(0o755)
        self.permit(name, "WRITE")

    def fork(self) -> None:
        name = f"{LOGIN}/app"
        self.add_repository(name)
        self.git(name, "fetch", "--quiet", str(self.folder / f"{MAIN}.git"), "main:main")

    def permit(self, repository: str, permission: str) -> None:
        self.permissions[repository] = permission
        # The stand-in for ssh reads this.
        (self.folder / f"{repository}.git/permission").write_text(permission)

    def git(self, repository: str, *arguments: str) -> str:
        command = ["git", "-C", str(self.folder / f"{repository}.git"), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout

    def tip(self, repository: str, branch: str) -> str:
        """The branch's commit, or the empty text."""
        return self.git(repository, "rev-parse", "--verify", "--quiet", f"refs/heads/{branch}").strip()

    def add_issue(
        self, number: int, title: str, body: str = "", labels: list[str] | None = None, milestone: str | None = None
    ) -> None:
        """An issue of the same number is replaced."""
        if milestone and milestone not in self.milestones:
            self.milestones.append(milestone)
        issue = {"number": number, "title": title, "body": body, "labels": labels or [], "milestone": milestone}
        others = [other for other in self.issues if other["number"] != number]
        self.issues = [*others, issue | {"state": "OPEN", "url": f"{URL}/{MAIN}/issues/{number}"}]

    def add_pull(
        self, head: str, title: str, body: str, base: str = "main", state: str = "OPEN", draft: bool = False
    ) -> Json:
        """Unlike GitHub, this takes a second pull request for one branch, so that a test can see one."""
        number = 100 + len(self.pulls)
        pull = {"number": number, "url": f"{URL}/{MAIN}/pull/{number}", "head": head, "base": base}
        self.pulls.append(pull | {"title": title, "body": body, "state": state, "draft": draft})
        return self.pulls[-1]

    def update_pull(self, number: int, **fields: Any) -> None:
        self.pulls[number - 100].update(fields)

    def head_of(self, head: str) -> tuple[str, str]:
        """The repository and the branch that `BRANCH` or `OWNER:BRANCH` names."""
        owner, _, branch = head.rpartition(":")
        return (f"{owner}/app" if owner else MAIN), branch
