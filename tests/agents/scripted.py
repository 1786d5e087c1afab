"""An ACP agent for what no real one does on request. It obeys each line of a prompt that starts with ACT.

With no such line, or when it is told of a call that was cut short, it repeats the prompt.
Its options: --forgetful cannot load a session, and --login needs ~/.scripted/login.
"""

import json
import os
import subprocess
import sys
import threading
import uuid
from pathlib import Path
from typing import Any

Json = dict[str, Any]
FOLDER = Path.home() / ".scripted"


class RefusalError(Exception):
    """Its argument is the error of a response."""


def send(**message: object) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(variant: str, **fields: object) -> None:
    send(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": variant, **fields}})


def say(text: str) -> None:
    update("agent_message_chunk", content={"type": "text", "text": text})


def is_allowed(call: Json) -> bool:
    options = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_always", "allow_once", "reject_once")]
    send(id="ask", method="session/request_permission", params={"sessionId": "s", "toolCall": call, "options": options})
    return bool(json.loads(sys.stdin.readline())["result"]["outcome"].get("optionId") == "allow_once")


def run(command: str, *, asks: bool, **described: object) -> None:
    call = {"toolCallId": uuid.uuid4().hex, "title": command, "kind": "execute", "rawInput": {"command": command}}
    update("tool_call", status="in_progress", **{**call, **described})
    if asks and not is_allowed({**call, **described}):
        update("tool_call_update", toolCallId=call["toolCallId"], status="failed")
        return
    ran = subprocess.run(
        ["bash", "-c", command], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False
    )
    content = [{"type": "content", "content": {"type": "text", "text": ran.stdout.decode()}}]
    output = {"exit_code": ran.returncode}
    update("tool_call_update", toolCallId=call["toolCallId"], status="completed", content=content, rawOutput=output)


def misbehave(how: str) -> None:
    print("my last words", file=sys.stderr, flush=True)
    if how == "die":
        subprocess.Popen(["sleep", "7001"])
        os._exit(3)
    while how == "junk":
        sys.stdout.buffer.write(b"not json \xff\n")
    while how == "line":
        sys.stdout.write("x" * 65536)
    while how == "babble":
        say("x" * 65536)
    while how == "nag":
        send(id=1, method="no/such" + "x" * 4096)
    threading.Event().wait()


def act(verb: str, rest: str, result: Json) -> None:
    if verb == "say":
        say(rest + "\n")
    elif verb in {"run", "sneak"}:
        run(rest, asks=verb == "run")
    elif verb == "write":
        diff = {"type": "diff", "path": str(Path(rest).absolute()), "newText": "new\n"}
        run(f"echo new >{rest}", asks=True, kind="edit", content=[diff], rawInput={})
    elif verb == "plan":
        update("plan", entries=[{"content": rest, "priority": "high", "status": "in_progress"}])
    elif verb == "spend":
        update("usage_update", used=1, size=2, cost={"amount": float(rest), "currency": "USD"})
        result["usage"] = {"inputTokens": 70, "cachedReadTokens": 30, "outputTokens": 5, "totalTokens": 105}
    elif verb == "limit":
        if Path(rest).exists():
            raise RefusalError(
                {"code": -32003, "message": "Quota exceeded", "data": {"resetsAt": "2099-01-01T00:00:00Z"}}
            )
    else:
        misbehave(verb)


def prompt(text: str, session: str) -> Json:
    result = {"stopReason": "end_turn"}
    acts = [line.split(" ", 2)[1:] for line in text.splitlines() if line.startswith("ACT ")]
    if not acts or "cut short" in text:
        say(f"In a {session} session: {text}")
        return result
    for verb, *rest in acts:
        act(verb, "".join(rest), result)
    return result


def main() -> None:
    session = "new"
    while line := sys.stdin.readline():
        request = json.loads(line)
        method, params = request["method"], request["params"]
        result: Json = {}
        try:
            if method == "initialize":
                result = {"protocolVersion": 1, "agentCapabilities": {"loadSession": "--forgetful" not in sys.argv}}
            elif "--login" in sys.argv and not (FOLDER / "login").exists():
                raise RefusalError({"code": -32000, "message": "Authentication required"})
            elif method == "session/new":
                result = {"sessionId": uuid.uuid4().hex}
                FOLDER.mkdir(exist_ok=True)
                (FOLDER / result["sessionId"]).touch()
            elif method == "session/load":
                if not (FOLDER / params["sessionId"]).exists():
                    raise RefusalError({"code": -32002, "message": "No such session"})
                session = "loaded"
                say("This is replayed.")
            else:
                result = prompt(params["prompt"][0]["text"], session)
        except RefusalError as refusal:
            send(id=request["id"], error=refusal.args[0])
        else:
            send(id=request["id"], result=result)


main()
