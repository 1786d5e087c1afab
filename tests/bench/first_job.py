"""Has the programs in a folder do a new user's first job, on the scripted model. `make check-install` runs it."""

import subprocess
import sys
import tempfile
from pathlib import Path

from model import ScriptedModel
from replies import Reply, ToolCall

SETTINGS = """\
model = "scripted/coder"
providers.scripted = {{ api = "openai-chat", base_url = "{url}" }}
models."scripted/coder".context_window = 100000
"""


def main(programs: Path) -> None:
    edit = {"path": "greeting", "edits": [{"old": "helo", "new": "hello"}]}
    calls = [ToolCall("read_file", {"path": "greeting"}), ToolCall("edit_file", edit)]
    replies = iter([*(Reply(calls=[call]) for call in calls), Reply(["Mended."])])
    with tempfile.TemporaryDirectory() as scratch, ScriptedModel(lambda _: next(replies)) as model:
        project, config = Path(scratch, "project"), Path(scratch, ".config/agentd")
        project.mkdir()
        config.mkdir(parents=True)
        (project / "greeting").write_text("helo\n")
        (config / "config.toml").write_text(SETTINGS.format(url=model.url))
        env = {"PATH": f"{programs}:/usr/bin:/bin", "HOME": scratch, "AGENTD_DISCOVER": "none"}

        def agentctl(*arguments: str) -> str:
            command = [str(programs / "agentctl"), *arguments]
            return subprocess.check_output(command, cwd=project, env=env, input="", text=True, timeout=120)

        try:
            answer = agentctl("run", "--mode", "acceptEdits", "fix the typo in greeting")
        finally:
            agentctl("daemon", "stop")
        outcome = (answer, (project / "greeting").read_text())
        if outcome != ("Mended.\n", "hello\n"):
            sys.exit(f"the answer and the file are {outcome}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
