"""Drives Codex."""

from __future__ import annotations

import itertools
import json
from concurrent.futures import Future
from pathlib import Path
from typing import Any, ClassVar

from peers.base import MODULES, Client, Event, Kind, Peer
from peers.websocket import WebSocket
from replies import Json, ToolCall


class Codex(Peer):
    """`codex app-server`."""

    binary = MODULES / "@openai/codex-linux-x64/vendor/x86_64-unknown-linux-musl/bin/codex"
    model = "gpt-5.5"  # the one bundled model that calls tools directly, not through code mode

    def configure(self) -> tuple[list[str], dict[str, str]]:
        sandbox = "workspace-write" if self.sandboxed else "danger-full-access"
        (state := self.home / "codex").mkdir(exist_ok=True)
        (state / "config.toml").write_text(f"""
            model = "{self.model}"
            model_provider = "scripted"
            approval_policy = "never"
            sandbox_mode = "{sandbox}"
            check_for_update_on_startup = false
            cli_auth_credentials_store = "file"
            web_search = "disabled"
            analytics.enabled = false
            feedback.enabled = false
            otel = {{ exporter = "none", trace_exporter = "none", metrics_exporter = "none" }}
            [features]
            api_key_model_discovery = false
            model_catalog_lookup = false
            daemon_updates = false
            in_app_updates = false
            apps = false
            plugins = false
            remote_plugin = false
            [model_providers.scripted]
            name = "scripted"
            base_url = "{self.model_url}"
            env_key = "SCRIPTED_API_KEY"
            wire_api = "responses"
            """)
        # Codex rereads the CA bundle for every model request; one certificate gives it its best time.
        end = "-----END CERTIFICATE-----\n"
        (bundle := state / "one.pem").write_text(
            Path("/etc/ssl/certs/ca-certificates.crt").read_text().partition(end)[0] + end
        )
        return (
            ["app-server", "--strict-config", "--listen", f"unix://{self.home}/sock"],
            {"CODEX_HOME": str(state), "SCRIPTED_API_KEY": "dummy", "SSL_CERT_FILE": str(bundle)},
        )

    def connect(self) -> Client:
        return CodexClient(self.home / "sock")

    def shell_call(self, command: str) -> ToolCall:
        return ToolCall("exec_command", {"cmd": command})


class CodexClient(Client):
    KINDS: ClassVar[dict[str, Kind]] = {
        "item/agentMessage/delta": "delta",
        "turn/completed": "done",
        "item/commandExecution/requestApproval": "approval",
    }

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._socket, self._ids = WebSocket(path), itertools.count(1)
        self._pending: dict[int, Future[Json]] = {}
        self.pump(self._read)
        self.call(
            "initialize", clientInfo={"name": "agentd-bench", "version": "1"}, capabilities={"experimentalApi": True}
        )
        self._send(method="initialized")

    def _send(self, **message: Any) -> None:
        self._socket.send(json.dumps(message).encode())

    def _read(self) -> None:
        while message := json.loads(self._socket.receive()):
            if "method" in message:
                params = message.get("params") or {}
                self.record(
                    params.get("threadId") or "",
                    self.KINDS.get(message["method"], "other"),
                    message,
                    params.get("delta", ""),
                )
            else:
                self._pending.pop(message["id"]).set_result(message)

    def call(self, method: str, **params: Any) -> Any:
        answer = self._pending[call_id := next(self._ids)] = Future()
        self._send(id=call_id, method=method, params=params)
        if "error" in (message := answer.result(120)):
            raise RuntimeError(f"{method}: {message['error']}")
        return message["result"]

    def new_session(self, cwd: Path, approvals: bool) -> str:
        policy = "untrusted" if approvals else "never"
        return str(self.call("thread/start", cwd=str(cwd), approvalPolicy=policy)["thread"]["id"])

    def attach(self, session: str, cwd: Path) -> Any:
        return self.call("thread/resume", threadId=session)["thread"]

    def submit(self, session: str, text: str) -> None:
        self.call("turn/start", threadId=session, input=[{"type": "text", "text": text}])

    def history(self, session: str) -> Any:
        return self.call("thread/turns/list", threadId=session, itemsView="full", sortDirection="asc")["data"]

    def approve(self, session: str, approval: Event) -> None:
        self._send(id=approval.raw["id"], result={"decision": "accept"})

    def close(self) -> None:
        self._socket.close()
