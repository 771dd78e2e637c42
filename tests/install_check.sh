#!/usr/bin/env bash
# An editable install hides packaging faults, so use real ones, away from the checkout.
# Usage: install_check.sh BUILDER PYTHON...
set -euo pipefail
repo=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$1" -m build --wheel --outdir "$work/dist" "$repo" >/dev/null
shift
cd "$work"

use() {
  local gs=env/bin/graphscope
  $gs dump --dot 2>/dev/null | grep 'subgraph cluster' >/dev/null
  $gs dump sample:tiny-ssd --svg | grep '<svg' >/dev/null
  $gs verify sample:inception >/dev/null
  ($gs verify sample:deep --plugin sample:swapped-sub || [ $? = 1 ]) | grep add-negated >/dev/null
  for extra in "run --backend openvino" "run --backend opencl" "log --with "{openvino,opencv,onnxscript,onnxoptimizer}; do
    ($gs $extra sample:diamond 2>&1 || [ $? = 2 ]) | grep 'pip install' >/dev/null
  done
  env/bin/python - <<'PYTHON'
import importlib.resources, os, select, subprocess, termios

assert (importlib.resources.files("graphscope.backends.opencl") / "kernels.cl").is_file()
subprocess.run(["env/bin/graphscope", "report", "sample:diamond", "-o", "report.html"], check=True)
for words in (["tui"], ["learn", "greedy"]):
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (36, 120))
    tui = subprocess.Popen(["env/bin/graphscope", *words], stdin=theirs, stdout=theirs, stderr=theirs)
    for text, key in [(b"2 Graph", b"q"), (b"\x1b[?1049l", b"")]:
        seen = b""
        while text not in seen:
            assert select.select([ours], [], [], 60)[0], seen[-2000:]
            seen += os.read(ours, 65536)
        os.write(ours, key)
    assert tui.wait(60) == 0
PYTHON
}

for python in "$@"; do
  rm -rf env
  "$python" -m venv env
  for source in dist/*.whl "git+file://$repo"; do
    env/bin/pip install --quiet --disable-pip-version-check -c "$repo/constraints.txt" "$source"
    use
    env/bin/pip uninstall --quiet --yes graphscope-debugger
    echo "$(env/bin/python --version), ${source##*/}: works"
  done
done
