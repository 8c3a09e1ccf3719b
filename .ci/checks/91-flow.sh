# Generative flows: a short run on MNIST, which is not part of the repository.
MNIST="$DATA/mnist" cargo test --locked --test flow -- --ignored --nocapture a_short_run
