//! Tracks a posterior from a stream of readings, then runs a score flow.
//! Every target prints the same digits.
#![cfg_attr(target_os = "none", no_std, no_main)]

mod board;

use board::println;
use static_cell::ConstStaticCell;
use wasserflow_core::Error;
use wasserflow_firmware::flow::{Flow, transport};
use wasserflow_firmware::{sensor::Sensor, tracker::Tracker};

static TRACKER: ConstStaticCell<Tracker> = ConstStaticCell::new(Tracker::new());
static FLOW: ConstStaticCell<Flow> = ConstStaticCell::new(Flow::new());

fn main() -> Result<(), Error> {
    let tracker = TRACKER.take();
    for (count, reading) in (1..=48).zip(Sensor::new(1)) {
        tracker.update(reading)?;
        if count % 12 == 0 {
            let (mean, [[xx, _], [_, yy]]) = tracker.moments();
            println!("reading {count}: mean {mean:?}, variance {:?}", [xx, yy]);
        }
    }
    let flow = FLOW.take();
    for start in [[0.1, 0.0], [-1.0, 0.5], [0.5, 2.0]] {
        println!("{start:?} flows to {:?}", transport(flow, start)?);
    }
    Ok(())
}
