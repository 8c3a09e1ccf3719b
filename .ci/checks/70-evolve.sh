# Long horizons, ten dimensions and further systems against stochastic paths, and Adam on van der Pol.
cargo test --locked --test evolve -- --ignored
