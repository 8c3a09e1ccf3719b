# Long horizons, ten dimensions and further systems against stochastic paths.
cargo test --locked --test evolve marching:: -- --ignored
