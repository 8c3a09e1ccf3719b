# Density control in a hundred dimensions, on three seeds.
cargo test --locked --release --test control -- --ignored --nocapture
