#!/usr/bin/env bash
# Builds target/gpu-check.tar.xz, for a GPU machine that has no Rust and no network. It needs maturin.
# There, unpack it and run `python3 gpu-check/check.py`.
set -euo pipefail
cd "$(dirname "$0")/../.."
source bench/gpu/programs.sh
build_programs
rm -rf target/gpu-wheel
maturin build --release --manifest-path bindings/python/Cargo.toml --out target/gpu-wheel
archive_programs target/gpu-check target/gpu-wheel/*.whl
du -h --apparent-size target/gpu-check.tar.xz
