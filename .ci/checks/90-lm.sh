# The language model learns real text better than a table of the letter before can.
TINYSTORIES="$PWD/../shared/data/tinystories" cargo test --locked --test lm -- --ignored
