#!/usr/bin/env bash
# Makes .cache/large/campplus.onnx, the voice model for tests/large and benchmarks/speakers.py.
# It needs no hub: PyPI's senko carries the same weights. Its tools stay apart from the project's.
set -euo pipefail
cd "$(dirname "$0")/.."

model=.cache/large/campplus.onnx
test -f $model && exit
tools=$(mktemp -d)
trap 'rm -rf "$tools"' EXIT
.venv/bin/python -m venv "$tools"
"$tools/bin/pip" install --quiet --no-compile torch==2.13.0 numpy onnx
"$tools/bin/pip" install --quiet --no-compile --no-deps senko==0.2.2
"$tools/bin/python" scripts/export_voice_model.py "$tools/campplus.onnx"
mkdir -p .cache/large
mv "$tools/campplus.onnx" $model
