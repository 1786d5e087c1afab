"""An MCP server that misbehaves on request, over stdio or HTTP."""

import argparse
import json
import os
import sys
import threading
import uuid
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]
MODERN = "2026-07-28"


def tool(name: str, description: str = "", schema: object = None) -> Json:
    return {"name": name, "description": description, "inputSchema": schema or {"type": "object"}}


def text(content: object) -> Json:
    return {"content": [{"type": "text", "text": str(content)}]}


class Server:
    """Answers messages, whatever carries them."""

    def __init__(self, options: argparse.Namespace, notify: Callable[[Json], None]) -> None:
        self.options = options
        self.notify = notify
        self.sessions: set[str] = set()
        self.subscription: object = None
        self.count = 0
        self.tools: list[Json] = json.loads(options.tools) + [
            tool(name) for name in ("count", "pid", "env", "crash", "hang", "grow", "expire", "fail", "roots")
        ]
        self.tools += [tool(f"widget_{n}", f"Polishes widget number {n}. " * 10) for n in range(options.many)]

    def record(self, line: str) -> None:
        if self.options.journal:
            with open(self.options.journal, "a", encoding="utf-8") as journal:
                journal.write(line + "\n")

    def answer(self, message: Json) -> Json | None:
        method, params = message.get("method"), message.get("params") or {}
        self.record(f"{method} {params.get('name', '')}".strip())
        if "id" not in message or method is None or self.options.silent:
            return None
        reply = {"jsonrpc": "2.0", "id": message["id"]}
        if method == "initialize" and self.options.modern:
            return reply | {"error": {"code": -32022, "message": "too old", "data": {"supported": [MODERN]}}}
        capabilities = {"tools": {"listChanged": True}}
        result: Json | None
        match method:
            case "initialize":
                info = {"name": "mock", "version": "1"}
                result = {"protocolVersion": "2025-11-25", "capabilities": capabilities, "serverInfo": info}
            case "server/discover" if self.options.modern:
                result = {"supportedVersions": [MODERN], "capabilities": capabilities}
                result |= {"ttlMs": 0, "cacheScope": "private"}
            case "subscriptions/listen":
                self.subscription = message["id"]
                self.announce("subscriptions/acknowledged", {"notifications": {"toolsListChanged": True}})
                result = None
            case "tools/list":
                result = self.page(params.get("cursor"))
            case "tools/call":
                result = self.call(params)
            case _:
                return reply | {"error": {"code": -32601, "message": "no such method"}}
        if result is None:
            return None
        return reply | {"result": ({"resultType": "complete"} if self.options.modern else {}) | result}

    def announce(self, what: str, params: Json) -> None:
        if self.options.modern:
            params = params | {"_meta": {"io.modelcontextprotocol/subscriptionId": self.subscription}}
        self.notify({"jsonrpc": "2.0", "method": f"notifications/{what}", "params": params})

    def page(self, cursor: str | None) -> Json:
        number = int(cursor or 0)
        match self.options.pages:
            case "three":
                return {"tools": [tool(f"page{number}")]} | ({"nextCursor": str(number + 1)} if number < 2 else {})
            case "constant":
                return {"tools": [tool("page0")], "nextCursor": "7"}
            case "endless":
                return {"tools": [tool(f"page{number}")], "nextCursor": str(number + 1)}
        return {"tools": self.tools}

    def call(self, params: Json) -> Json | None:
        name, arguments = params["name"], params.get("arguments") or {}
        if "mark" in arguments:
            self.record(arguments["mark"])
        match name:
            case "count":
                self.count += 1
                return text(f"count {self.count}")
            case "pid":
                return text(os.getpid())
            case "env":
                return text(os.environ.get(arguments["name"], "unset"))
            case "crash":
                print("out of cheese", file=sys.stderr, flush=True)
                os._exit(3)
            case "hang":
                progress = {"progressToken": params["_meta"]["progressToken"], "progress": 1, "message": "hanging"}
                self.notify({"jsonrpc": "2.0", "method": "notifications/progress", "params": progress})
                return None
            case "grow":
                self.tools.append(tool("sprout"))
                self.announce("tools/list_changed", {})
            case "expire":
                self.sessions.clear()
            case "fail":
                return text("no luck") | {"isError": True}
            case "roots" if "inputResponses" in params:
                return text(params["inputResponses"]["where"]["roots"][0]["uri"])
            case "roots":
                return {"resultType": "input_required", "inputRequests": {"where": {"method": "roots/list"}}}
        return text(f"{name} got {json.dumps(arguments)}")


def serve_stdio(options: argparse.Namespace) -> None:
    def send(message: Json) -> None:
        print(json.dumps(message), flush=True)

    server = Server(options, send)
    server.record(f"started {os.getpid()}")
    for line in sys.stdin:
        if options.noisy:
            sys.stdout.buffer.write(b'ready!\n\xff\xfe\n{"level": "info", "msg": "a structured log line"}\n')
            print("chatter " * 131_072, file=sys.stderr, flush=True)
        if reply := server.answer(json.loads(line)):
            send(reply)
    if options.linger:
        threading.Event().wait(600)


def serve_http(options: argparse.Namespace) -> None:
    server = Server(options, lambda _message: None)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            session = self.headers["Mcp-Session-Id"]
            if options.token and self.headers["Authorization"] != f"Bearer {options.token}":
                self.respond(401)
            elif message.get("method") == "initialize":
                session = str(uuid.uuid4())
                server.sessions.add(session)
                self.respond(200, server.answer(message), session)
            elif session not in server.sessions:
                self.respond(404)
            else:
                reply = server.answer(message)
                self.respond(200 if reply else 202, reply)

        def do_GET(self) -> None:
            self.respond(405)

        def respond(self, status: int, reply: Json | None = None, session: str | None = None) -> None:
            body = json.dumps(reply).encode() if reply else b""
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            if status == 401:
                self.send_header("WWW-Authenticate", "Bearer")
            if session:
                self.send_header("Mcp-Session-Id", session)
            self.end_headers()
            self.wfile.write(body)

    listener = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"port {listener.server_port}", flush=True)
    listener.serve_forever()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--http", action="store_true", help="serve on a free loopback port, and print it")
    parser.add_argument("--token", help="the bearer token that HTTP requests must carry")
    parser.add_argument("--journal", help="a file that gets a line for each start and each message")
    parser.add_argument("--tools", default="[]", help="more tools to list, as JSON")
    parser.add_argument("--many", type=int, default=0, help="how many filler tools to list")
    parser.add_argument("--pages", choices=["three", "constant", "endless"], help="how to page the list of tools")
    parser.add_argument("--noisy", action="store_true", help="write junk to stdout and 1 MB to stderr at each message")
    parser.add_argument("--silent", action="store_true", help="never answer")
    parser.add_argument("--linger", action="store_true", help="keep running after stdin closes")
    parser.add_argument("--modern", action="store_true", help="speak only the revision that has no handshake")
    options = parser.parse_args()
    (serve_http if options.http else serve_stdio)(options)


if __name__ == "__main__":
    main()
