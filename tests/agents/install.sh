#!/bin/sh
# Installs the pinned Claude and Codex agents beside this script. Does nothing when they are up to date.
set -eu
cd "$(dirname "$0")"

wanted=$(cksum <package-lock.json)
[ "$(cat .installed 2>/dev/null)" = "$wanted" ] && exit 0

npm ci --ignore-scripts --no-audit --no-fund --loglevel error
echo "$wanted" >.installed
