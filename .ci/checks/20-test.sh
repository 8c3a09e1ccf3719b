# The README's commands.
cargo test --locked
cargo run --locked --release -- sample examples/diabetes.csv --response y
