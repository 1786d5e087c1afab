#!/bin/sh
# Installs the pinned packages that check and test the page beside this script. Building agentd needs none of them.
set -eu
cd "$(dirname "$0")"

wanted=$(cksum <package-lock.json)
[ "$(cat node_modules/.installed 2>/dev/null)" = "$wanted" ] && exit 0
npm ci --ignore-scripts --no-audit --no-fund
echo "$wanted" >node_modules/.installed
