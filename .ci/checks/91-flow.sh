# Generative flows: the cross on more seeds, a sparse target in twelve dimensions, and a short run on
# MNIST, which is not part of the repository.
MNIST="$PWD/../shared/data/mnist" cargo test --locked --test flow -- --ignored --nocapture \
  more_seeds twelve_dimensions a_short_run
