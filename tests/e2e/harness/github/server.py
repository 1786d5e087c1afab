"""A mock of GitHub for the real `gh`, on the Unix socket `socket` in the folder that is its argument.

`POST /mock/NAME` calls that method of the world, with the JSON body as its arguments.
"""

import json
import re
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingUnixStreamServer
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import schema
from graphql import GraphError, Json, Query
from rest import ROUTES
from world import HOST, World

Answer = tuple[int, Any, dict[str, str]]
FOLDER = Path(sys.argv[1])
WORLD = World(FOLDER)
CHANGED = threading.Condition()


class Handler(BaseHTTPRequestHandler):
    def serve(self) -> None:
        text = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.loads(text) if text else {}
        with CHANGED:
            if self.path.startswith("/mock/"):
                answer: Answer = 200, json.dumps(getattr(WORLD, self.path.removeprefix("/mock/"))(**body)), {}
                CHANGED.notify_all()
            else:
                answer = self.answer(body)
            status, content, headers = answer
            if not isinstance(content, str | bytes):
                content = json.dumps(content)
                headers = {"Content-Type": "application/json"} | headers
        data = content.encode() if isinstance(content, str) else content
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(data))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = serve

    def answer(self, body: Json) -> Answer:
        path = urlsplit(self.path).path
        query = Query(body["query"], body.get("variables") or {}, WORLD.page_size) if path == "/graphql" else None
        name = query.name if query else f"{self.command} {path}"
        WORLD.requests.append(name)
        if not WORLD.logged_in:
            return 401, {"message": "Bad credentials"}, {}
        if WORLD.rate_limited and re.search(WORLD.rate_limited, name):
            reset = str(int(time.time()) + 1)
            headers = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": reset, "Retry-After": "1"}
            return 403, {"message": "API rate limit exceeded for user ID 1."}, headers

        answer = self.graphql(query) if query else self.rest(path, body)
        WORLD.held.append(name)
        CHANGED.wait_for(lambda: not WORLD.hold or not re.search(WORLD.hold, name))
        WORLD.held.remove(name)
        return answer

    def graphql(self, query: Query) -> Answer:
        root = schema.mutations(WORLD) if query.kind == "mutation" else schema.queries(WORLD)
        try:
            return 200, {"data": query.select(root, query.root)}, {}
        except GraphError as error:
            return 200, {"data": None, "errors": [{"type": error.kind, "message": str(error)}]}, {}

    def rest(self, path: str, body: Json) -> Answer:
        given = dict(parse_qsl(urlsplit(self.path).query))
        result = None
        for method, pattern, function in ROUTES:
            if method == self.command and (match := re.fullmatch(pattern, path)):
                result = function(WORLD, given | body | {"accept": self.headers.get("Accept", "")}, *match.groups())
                break
        if result is None:
            return 404, {"message": "Not Found"}, {}
        field, result = result if isinstance(result, tuple) else ("", result)
        if not isinstance(result, list):
            return 200, result, {}

        size = min(int(given.get("per_page", 30)), WORLD.page_size)
        page = int(given.get("page", 1))
        link = f'<http://api.{HOST}{path}?{urlencode(given | {"page": str(page + 1)})}>; rel="next"'
        rows = result[(page - 1) * size : page * size]
        return 200, {field: rows} if field else rows, {"Link": link} if page * size < len(result) else {}

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Server(ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 128


if __name__ == "__main__":
    Server(str(FOLDER / "socket"), Handler).serve_forever()
