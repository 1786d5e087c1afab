#!/bin/sh
# Installs the pinned MCP servers and the SDKs of ACP, Anthropic and OpenAI beside this script. Does nothing when they
# are up to date.
set -eu
cd "$(dirname "$0")"

wanted=$({ pwd; cat package-lock.json requirements.txt; } | cksum)
[ "$(cat .installed 2>/dev/null)" = "$wanted" ] && exit 0

for program in node npm python3; do
    command -v $program >/dev/null || { echo "the MCP and ACP tests need $program on PATH" >&2; exit 1; }
done
npm ci --ignore-scripts --no-audit --no-fund
python3 -m venv --clear venv
venv/bin/pip install --quiet --disable-pip-version-check --requirement requirements.txt
echo "$wanted" >.installed
