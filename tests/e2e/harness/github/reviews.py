"""What happens on a pull request once it is open: comments, reviews and CI."""

from typing import Any

from graphql import Json


class Reviews:
    def __init__(self) -> None:
        # Comments on lines, reviews, and comments in the conversation.
        self.discussion: list[Json] = []
        self.access = {"me": "admin", "maintainer": "write", "reader": "read"}
        # Each job fails on a commit that has its word in a file. `docs` reports a commit status.
        self.jobs = {"build": "BROKEN", "format": "MESSY", "lint": "TODO", "docs": "STALE"}
        # `none`, `running` or `done`.
        self.ci = "done"

    def write(self, kind: str, user: str, body: str, on: int = 100, **fields: Any) -> int:
        """`kind` is `line`, `review` or `comment`. Returns the id."""
        number = len(self.discussion) + 1
        account = {"login": user, "type": "Bot" if user.endswith("[bot]") else "User"}
        row = {"kind": kind, "on": on, "id": number, "user": account, "body": body, "author_association": "MEMBER"}
        place = {"path": "app", "line": 1, "diff_hunk": "@@ -0,0 +1 @@"} if kind == "line" else {}
        self.discussion.append(row | place | {"html_url": f"https://github.localhost/comment/{number}"} | fields)
        return number
