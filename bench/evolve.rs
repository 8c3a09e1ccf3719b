//! Times `evolve`, with default settings, on the problems of the manual.

#[expect(dead_code, reason = "the tests use more systems")]
#[path = "../tests/evolve/systems.rs"]
mod systems;

use wasserflow::evolve::{Error, Settings, evolve};
use wasserflow::monitor::Silent;

fn main() -> Result<(), Error> {
    for (name, system) in [
        ("Ornstein-Uhlenbeck", systems::ou()),
        ("Langevin", systems::langevin()),
        ("harmonic, 100-D", systems::harmonic()),
        ("double well", systems::well()),
        ("Langevin double well", systems::langevin_well()),
        ("van der Pol, T = 2", systems::van_der_pol(2.0)),
        ("van der Pol, T = 6", systems::van_der_pol(6.0)),
        ("Lorenz", systems::lorenz(0.5)),
        ("coupled wells, 10-D", systems::coupled_wells(10, 0.25)),
        ("ring", systems::ring()),
        ("Duffing", systems::duffing()),
        ("pendulum", systems::pendulum()),
    ] {
        let start = std::time::Instant::now();
        let solution = evolve(&system.problem(), &Settings::default(), &mut Silent)?;
        let (seconds, trusted) = (start.elapsed().as_secs_f64(), solution.trusted());
        let error = solution.snapshots.last().map_or(f64::NAN, |at| at.error);
        println!("{name:22} {seconds:7.3} s  error {error:.1e}  trusted {trusted}");
    }
    Ok(())
}
