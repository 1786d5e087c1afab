"""Runs a GraphQL query over dicts. A field is a value, or a function of the field's arguments."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]
TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|\.\.\.|\$?-?\w+|[^\s,]')


class GraphError(Exception):
    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


@dataclass
class Connection:
    """A list that a query reads in pages."""

    nodes: Sequence[Any]


@dataclass
class Selection:
    """A field; or, with the name `...`, a fragment, whose `alias` is its name or its type."""

    name: str
    alias: str
    arguments: Json = field(default_factory=dict)
    inner: list["Selection"] | None = None


class Query:
    def __init__(self, text: str, variables: Json, page_size: int) -> None:
        self.tokens = TOKEN.findall(text)[::-1]
        self.variables = dict(variables)
        self.page_size = page_size
        self.fragments: dict[str, list[Selection]] = {}
        self.kind = "query"
        self.name = ""
        while self.tokens:
            if self.take("fragment"):
                name, _, kind = self.tokens.pop(), self.tokens.pop(), self.tokens.pop()
                self.fragments[name] = [Selection("...", kind, inner=self.selections())]
            else:
                self.read_header()
                self.root = self.selections()

    def take(self, token: str) -> bool:
        return self.tokens[-1] == token and bool(self.tokens.pop())

    def read_header(self) -> None:
        if self.tokens[-1] != "{":
            self.kind = self.tokens.pop()
        if self.tokens[-1] not in "({":
            self.name = self.tokens.pop()
        variable = ""
        while self.tokens[-1] != "{":
            token = self.tokens.pop()
            if token.startswith("$"):
                variable = token[1:]
            elif token == "=":
                self.variables.setdefault(variable, self.value())

    def selections(self) -> list[Selection]:
        self.take("{")
        selections = []
        while not self.take("}"):
            name = alias = self.tokens.pop()
            if name == "...":
                self.take("on")
                alias = self.tokens.pop()
            elif self.take(":"):
                name = self.tokens.pop()
            arguments = self.pairs(")") if self.take("(") else {}
            selections.append(Selection(name, alias, arguments, self.selections() if self.tokens[-1] == "{" else None))
        return selections

    def pairs(self, end: str) -> Json:
        pairs = {}
        while not self.take(end):
            name, _ = self.tokens.pop(), self.tokens.pop()
            pairs[name] = self.value()
        return pairs

    def value(self) -> Any:
        token = self.tokens.pop()
        if token == "{":
            return self.pairs("}")
        if token == "[":
            items = []
            while not self.take("]"):
                items.append(self.value())
            return items
        if token.startswith("$"):
            return self.variables.get(token[1:])
        return json.loads(token) if re.fullmatch(r'".*|-?\d+|true|false|null', token) else token

    def select(self, value: Any, selections: list[Selection] | None) -> Any:
        """A field that the mock lacks is null."""
        if selections is None or value is None:
            return value
        if isinstance(value, list):
            return [self.select(item, selections) for item in value]
        result: Json = {}
        for selection in selections:
            if selection.name != "...":
                result[selection.alias] = self.select(self.resolve(value, selection), selection.inner)
            elif selection.inner is None:
                result |= self.select(value, self.fragments[selection.alias])
            elif value.get("__typename", selection.alias) == selection.alias:
                result |= self.select(value, selection.inner)
        return result

    def resolve(self, parent: Json, selection: Selection) -> Any:
        value = parent.get(selection.name)
        if callable(value):
            value = value(**selection.arguments)
        return self.page(value.nodes, selection.arguments) if isinstance(value, Connection) else value

    def page(self, nodes: Sequence[Any], arguments: Json) -> Json:
        start = int(arguments.get("after") or 0)
        end = min(len(nodes), start + min(arguments.get("first") or 100, self.page_size))
        if arguments.get("last"):
            start, end = max(0, len(nodes) - arguments["last"]), len(nodes)
        shown = list(nodes[start:end])
        return {
            "nodes": shown,
            "edges": [{"node": node} for node in shown],
            "totalCount": len(nodes),
            "issueCount": len(nodes),
            "pageInfo": {"hasNextPage": end < len(nodes), "endCursor": str(end)},
        }
