#!/usr/bin/env bash
# Install the project as the README says, outside the checkout and without torch, and code a note.
# With no argument, build and install the wheel; otherwise install $1, such as git+file://$PWD.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
uv=$checkout/.venv/bin/uv
work_directory=$(mktemp -d)
trap 'rm -rf "$work_directory"' EXIT
cd "$work_directory"

python=$checkout/.venv/bin/python
if [ $# -eq 0 ]; then
  "$uv" build --quiet --python "$python" --wheel --out-dir . "$checkout"
  set -- ./*.whl
fi
export UV_TOOL_DIR=$PWD/tools UV_TOOL_BIN_DIR=$PWD/bin ICDSERVE_CACHE=$PWD/cache
"$uv" tool install --quiet --python "$python" "$1"

echo "Type 2 diabetes and hypertension. Denies chest pain." >note.txt
bin/icdserve code note.txt --format jsonl >result.jsonl
tools/icdserve/bin/python - <<'PYTHON'
import json
from importlib.util import find_spec

result = json.load(open("result.jsonl"))
assert {code["code"] for code in result["codes"]} == {"E11.9", "I10"}, result
assert result["model"]["backbone"] and not find_spec("torch")
print("The installed package codes a note.")
PYTHON
