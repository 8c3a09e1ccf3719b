# The gaussian family on five seeds, and every family on more tables against independent samplers.
cargo test --locked --test sample -- --ignored linear:: families::
