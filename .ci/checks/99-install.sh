# The crates can be packaged. With WASSERFLOW_FULL set, the program is also installed outside the
# checkout, from the packages and from a git URL, and each copy runs the main job and every example.
# So is the Python package, from its source distribution, and it runs the main job.
cargo package --locked --workspace --no-verify --allow-dirty --quiet
[[ ${WASSERFLOW_FULL:-} ]] || { echo "packaged; set WASSERFLOW_FULL=1 to install too" && exit; }

root=$PWD away=$(mktemp -d)
trap 'rm -rf "$away"' EXIT
version=$(cargo pkgid -p wasserflow | sed 's/.*[#@]//')
for crate in wasserflow wasserflow-core; do
  tar -xzf "target/package/$crate-$version.crate" -C "$away"
done
(
  cd "$away"
  export CARGO_TARGET_DIR="$root/target"
  cargo install --quiet --root packaged --path "wasserflow-$version" \
    --config "patch.crates-io.wasserflow-core.path='$away/wasserflow-core-$version'"
  cargo install --quiet --root cloned --locked --git "file://$root" wasserflow
  packaged/bin/wasserflow sample "wasserflow-$version/examples/diabetes.csv" --response y
)
for copy in packaged cloned; do
  WASSERFLOW="$away/$copy/bin/wasserflow" cargo test --locked --test product -- --ignored
done

python_env
maturin sdist --manifest-path bindings/python/Cargo.toml --out "$away/sdist"
cd "$away"
python -m venv --without-pip from-sdist
CARGO_TARGET_DIR="$root/target" pip --python from-sdist/bin/python install --quiet --no-compile sdist/*.tar.gz
from-sdist/bin/python -I "$root/tests/python/main_job.py"
