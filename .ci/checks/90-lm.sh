# The language model learns real text better than a table of the letter before can.
cargo test --locked --test lm -- --ignored --nocapture
