"""Prints the licence notices of the crates, scripts and data that are linked into agentd and agentctl."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

NOTICE_FILE = re.compile(r"(licen[cs]e|copying|copyright|notice|unlicense)(?!.*\.(rs|py|sh|toml|json)$)", re.IGNORECASE)
# The release archive has the built-in embedding model.
FEATURES = "--features=agentd/embeddings"
ROOT = Path(__file__).resolve().parent.parent
MODELS_NOTICE = ROOT / "daemon/crates/llm/src/catalogue/NOTICE"
PAGE_NOTICES = ROOT / "daemon/web/page/vendor/LICENSES.txt"
INTRODUCTION = """\
Third-party software in agentd and agentctl

The programs contain the crates below, unchanged. The source of each, including those under the Mozilla Public
License 2.0, is published in Cargo's default registry under its name and version, and at the address given here.
The licence texts that they come with follow the list.
"""


def cargo(*arguments: str) -> str:
    return subprocess.run(["cargo", *arguments, "--locked"], check=True, stdout=subprocess.PIPE, text=True).stdout


def linked_crates(target: str) -> list[dict[str, Any]]:
    programs = ["-p", "agentd", "-p", "agentctl", FEATURES]
    tree = cargo("tree", *programs, "--edges=normal,no-proc-macro", "--prefix=none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    packages = json.loads(cargo("metadata", "--format-version=1", FEATURES, f"--filter-platform={target}"))["packages"]
    return [crate for crate in packages if crate["source"] and (crate["name"], f"v{crate['version']}") in linked]


def main(target: str) -> None:
    holders: dict[str, list[str]] = defaultdict(list)
    print(INTRODUCTION)
    for crate in linked_crates(target):
        name, folder = f"{crate['name']} {crate['version']}", Path(crate["manifest_path"]).parent
        files = sorted(file for file in folder.rglob("*") if NOTICE_FILE.match(file.name) and file.is_file())
        if not crate["license"] and not files:
            sys.exit(f"notices: {name} names no licence")
        print(f"{name}: {crate['license'] or 'see its text below'}; {crate['repository'] or 'no address given'}")
        if not files:
            print(f"    It comes with no licence text. Authors: {', '.join(crate['authors']) or 'not named'}")
        for text in dict.fromkeys(file.read_text("utf-8", "replace").strip() for file in files):
            holders[text].append(name)
    for text, names in holders.items():
        print(f"\n{'=' * 100}\n{', '.join(names)}\n\n{text}")
    # agentd has the same licence as these sources, so its own file has their terms.
    terms = (ROOT / "LICENSE").read_text("utf-8").partition("Permission")
    print(f"\n{'=' * 100}\n{MODELS_NOTICE.read_text('utf-8')}\n{''.join(terms[1:])}")
    print(f"\n{'=' * 100}\n{PAGE_NOTICES.read_text('utf-8')}")


if __name__ == "__main__":
    main(sys.argv[1])
