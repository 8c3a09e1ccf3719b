# Helpers for the checks. Downloaded tools live outside the checkout and are kept between runs.
# shellcheck shell=bash
export TOOLS="${WASSERFLOW_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/wasserflow}"
mkdir -p "$TOOLS"
# The public data sets of docs/validation.md, each in a folder of its own.
DATA="${WASSERFLOW_DATA:-$PWD/../shared/data}"
# Every check has the same PATH, since a new one makes cargo look for nvcc and build again.
export PATH="$TOOLS/python/bin:$PATH"

# python_env: fills the virtual environment that is first on PATH with the packages of .ci/requirements.txt.
python_env() {
  local env="$TOOLS/python"
  if ! cmp -s .ci/requirements.txt "$env/requirements.txt"; then
    [ -x "$env/bin/pip" ] || python3 -m venv --clear "$env"
    "$env/bin/pip" install --quiet --no-compile --disable-pip-version-check -r .ci/requirements.txt
    cp .ci/requirements.txt "$env/requirements.txt"
  fi
}

# cuda_toolkit: installs the packages of .ci/cuda-requirements.txt in $cuda_tools, with nvcc in $toolkit/bin.
cuda_toolkit() {
  cuda_tools="$TOOLS/cuda"
  if ! cmp -s .ci/cuda-requirements.txt "$cuda_tools/requirements.txt"; then
    python3 -m venv --clear "$cuda_tools/pip"
    "$cuda_tools/pip/bin/pip" install --quiet --no-compile --no-deps --upgrade --disable-pip-version-check \
      --target "$cuda_tools" -r .ci/cuda-requirements.txt
    cp .ci/cuda-requirements.txt "$cuda_tools/requirements.txt"
  fi
  toolkit="$cuda_tools/nvidia/cu13"
}

# python_wheel FOLDER: builds the Python package's wheel there, and unpacks it there.
# It has kernels, so that the checks of Python and of CUDA share it.
python_wheel() {
  cuda_toolkit
  NVCC="$toolkit/bin/nvcc" maturin build --quiet --release --manifest-path bindings/python/Cargo.toml --out "$1"
  pip install --quiet --no-deps --no-compile --disable-pip-version-check --target "$1" "$1"/wasserflow-*-abi3-*.whl
}
