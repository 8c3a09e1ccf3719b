# The language model learns real text better than a table of the letter before can.
TINYSTORIES="$DATA/tinystories" cargo test --locked --test lm -- --ignored
