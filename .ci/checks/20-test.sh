# The README's commands, with no CUDA toolkit. The checks of Python and of CUDA make the release build.
cargo test --locked
"${CARGO_TARGET_DIR:-target}/debug/wasserflow" sample examples/diabetes.csv --response y
