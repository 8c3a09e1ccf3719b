# The sampler on five models of posteriordb, whose data is not part of the repository.
POSTERIORDB="$PWD/../shared/data/posteriordb" cargo test --locked --test sample posteriordb -- --ignored
# Fine sweeps between two modes of lambda, and the RWPO layer on its slow targets.
cargo test --locked --test sample -- --ignored modes:: targets::
