#!/usr/bin/env bash
# Print the path of a Firefox for the web page's tests, after installing one if there is none.
set -euo pipefail

for name in ${FIREFOX:+"$FIREFOX"} firefox-esr firefox /Applications/Firefox.app/Contents/MacOS/firefox; do
  command -v "$name" && exit
done

if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
  export DEBIAN_FRONTEND=noninteractive
  { apt-get update -qq && apt-get install -qq --no-install-recommends firefox-esr; } >&2 &&
    command -v firefox-esr && exit
fi
echo "The tests need Firefox. Install it (on Debian: firefox-esr), or set FIREFOX." >&2
exit 1
