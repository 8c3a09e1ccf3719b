# Density control in a hundred dimensions, on three seeds.
cargo test --locked --test control -- --ignored --nocapture
