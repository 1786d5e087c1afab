#!/bin/sh
# Installs what the page's tests need: the pinned packages, and Debian's Chromium if there is no browser and this is root.
set -eu
"$(dirname "$0")/../../../daemon/web/install.sh"

command -v "${CHROMIUM:-chromium}" >/dev/null && exit 0
if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
    echo "the page's tests need Chromium: install the package chromium, or set CHROMIUM to a browser's program" >&2
    exit 1
fi
apt-get update --quiet
apt-get install --quiet --yes --no-install-recommends chromium
