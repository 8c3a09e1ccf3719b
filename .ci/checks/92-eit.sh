# Impedance tomography on fresh phantoms, and on the measured tank, whose data is not part of the repository.
EIT_TANK="${EIT_TANK:-$DATA/eit-ktc2023}" EIT_PHANTOMS=7 cargo test --locked --test eit -- --ignored --nocapture
