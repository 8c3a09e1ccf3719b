# Impedance tomography on the measured tank, whose data is not part of the repository, and at full size.
EIT_TANK="$PWD/../shared/data/eit-ktc2023" cargo test --locked --test eit -- --ignored --nocapture
