# The gaussian family on five seeds, and on random and large tables against an independent sampler.
cargo test --locked --test sample linear:: -- --ignored --skip full_size
