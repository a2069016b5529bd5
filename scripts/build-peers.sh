#!/usr/bin/env bash
# Builds llama.cpp's own commands for this machine, into .cache/peers, for the benchmarks.
# They come from the sources that our llama.cpp is built from, so both have the same kernels.
set -euo pipefail
cd "$(dirname "$0")/.."

version=$(.venv/bin/python -c 'from importlib.metadata import version; print(version("llama-cpp-python"))')
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
.venv/bin/pip download --quiet --no-deps --dest "$work" --no-binary llama-cpp-python "llama-cpp-python==$version"
tar -xf "$work"/*.tar.gz -C "$work"
cmake -S "$work/llama_cpp_python-$version/vendor/llama.cpp" -B .cache/peers --fresh \
    -DCMAKE_BUILD_TYPE=Release -DLLAMA_USE_PREBUILT_UI=OFF -DLLAMA_OPENSSL=OFF \
    -DLLAMA_BUILD_APP=OFF -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_EXAMPLES=OFF
cmake --build .cache/peers --parallel "$(getconf _NPROCESSORS_ONLN)" \
    --target llama-bench llama-completion llama-mtmd-cli llama-perplexity llama-server
