# The sampler on five models of posteriordb, whose data is not part of the repository.
POSTERIORDB="$DATA/posteriordb" cargo test --locked --test sample posteriordb -- --ignored
# The RWPO layer on its slow targets, and tables on which lambda has two modes.
cargo test --locked --test sample -- --ignored targets:: tails:: modes::
