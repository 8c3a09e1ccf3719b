# The Python package: a wheel, its stubs and its tests, and the README's example in a clean environment.
# With WASSERFLOW_FULL set, it is also installed from a git URL.
python_env
root=$PWD away=$(mktemp -d)
trap 'rm -rf "$away"' EXIT
pages=("$root/README.md" "$root/docs/python.md")

# installed NAME REQUIREMENT: runs each page's first example with nothing but that and its NumPy.
installed() {
  python -m venv --without-pip "$away/$1"
  pip --python "$away/$1/bin/python" install --quiet --no-compile "$2"
  "$away/$1/bin/python" -I "$root/tests/python/run_pages.py" "${pages[@]}" --first
}

python_wheel "$away/plain"
cd "$away"
installed from-wheel plain/*.whl
# The environment is installed without bytecode, and compiling PyTorch and JAX in every run is slow.
export PYTHONPATH="$away/plain" PYTHONPYCACHEPREFIX="$TOOLS/bytecode" PYTHONDONTWRITEBYTECODE=
python -m mypy.stubtest --mypy-config-file "$root/.ci/mypy.ini" wasserflow._native
pytest --quiet -p no:cacheprovider "$root/tests/python"
(cd "$root" && python tests/python/run_pages.py "${pages[@]}" docs/layers.md docs/restore.md docs/models.md >/dev/null)
unset PYTHONPATH
[[ ${WASSERFLOW_FULL:-} ]] || exit 0

CARGO_TARGET_DIR="$root/target" installed from-git "git+file://$root#subdirectory=bindings/python"
