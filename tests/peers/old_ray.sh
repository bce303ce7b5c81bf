#!/bin/sh
# Builds .venv-ray18 and .venv-ray13: the Ray releases of the first two classic failures.
# Usage: tests/peers/old_ray.sh [PYTHON3.8]
set -eu
cd "$(dirname "$0")/../.."
python=${1:-$(PYENV_VERSION=3.8 pyenv which python 2>/dev/null || command -v python3.8)}

build() {
    venv=$1
    shift
    "$python" -m venv "$venv"
    # gym 0.21 has metadata that newer packaging tools reject.
    "$venv/bin/pip" install -q "pip<24.1" setuptools==65.5.0 wheel==0.38.4
    "$venv/bin/pip" install -q --no-build-isolation gym==0.21.0
    "$venv/bin/pip" install -q "$@" \
        "numpy<1.24" "protobuf<3.21" "redis<4" "aioredis<2" "aiohttp<3.8" "click<8.1" \
        "importlib-metadata<5" dm-tree lz4 scipy scikit-image matplotlib \
        "opencv-python-headless==4.5.*"
}

build .venv-ray18 "ray[tune]==1.8.0" torch==1.9.1
build .venv-ray13 "ray[tune]==1.3.0"
