#!/usr/bin/env bash
# Builds target/gpu-check, a folder to copy to a GPU machine that has no Rust and no network.
# There, run `python3 check.py`.
set -euo pipefail
cd "$(dirname "$0")/../.."
source bench/gpu/programs.sh
build_programs release
bundle_programs target/gpu-check
du -sh --apparent-size target/gpu-check
