# Helpers for the checks. Downloaded tools live outside the checkout and are kept between runs.
# shellcheck shell=bash
export TOOLS="${WASSERFLOW_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/wasserflow}"
mkdir -p "$TOOLS"

# python_env NAME REQUIREMENTS: puts a virtual environment with those packages first on PATH.
python_env() {
  local env="$TOOLS/python-$1"
  if ! cmp -s "$2" "$env/requirements.txt"; then
    python3 -m venv --clear "$env"
    "$env/bin/pip" install --quiet --no-compile --disable-pip-version-check -r "$2"
    cp "$2" "$env/requirements.txt"
  fi
  export PATH="$env/bin:$PATH"
}
