#!/usr/bin/env bash
# Print the path of a Chromium for the web page's tests, after installing one if there is none.
set -euo pipefail
cd "$(dirname "$0")/.."

for name in ${CHROMIUM:+"$CHROMIUM"} chromium chromium-browser google-chrome; do
  command -v "$name" && exit
done

# The tests render Chinese and emoji.
packages=(chromium fonts-noto-cjk fonts-noto-color-emoji)
if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
  export DEBIAN_FRONTEND=noninteractive
  { apt-get update -qq && apt-get install -qq --no-install-recommends "${packages[@]}"; } >&2 &&
    command -v chromium && exit
fi

if .venv/bin/playwright install chromium >&2; then
  exec .venv/bin/python -c '
from playwright.sync_api import sync_playwright
with sync_playwright() as playwright:
    print(playwright.chromium.executable_path)'
fi
echo "The tests need Chromium. Install it (on Debian: ${packages[*]}), or set CHROMIUM." >&2
exit 1
