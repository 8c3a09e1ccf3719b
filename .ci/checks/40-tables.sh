# Public tables as found and re-saved, and the saved draws as ArviZ sees them.
export TABLES="$DATA/regression"
cargo test --locked --test regression -- --ignored real_files

python_env
python tests/regression/check_outputs.py "${CARGO_TARGET_DIR:-target}/debug/wasserflow" "$TABLES"
