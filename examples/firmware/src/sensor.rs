//! A simulated probe that turns as it measures one component of a disturbance in the plane.

use crate::tracker::{NOISE_VARIANCE, Reading};

/// An endless stream of noisy readings. The disturbance is zero, then `(6, 0)` from reading 28 on.
pub struct Sensor {
    direction: [f32; 2],
    count: u32,
    random: u32,
}

impl Sensor {
    /// The stream whose noise comes from this seed.
    pub const fn new(seed: u32) -> Self {
        Self {
            direction: [1.0, 0.0],
            count: 0,
            random: seed.wrapping_mul(0x9e37_79b9),
        }
    }

    /// Close to a standard normal: twelve uniform numbers, less their mean.
    fn noise(&mut self) -> f32 {
        let mut sum = 0;
        for _ in 0..12 {
            self.random = (self.random.wrapping_mul(1_664_525)).wrapping_add(1_013_904_223);
            sum += self.random >> 16;
        }
        sum as f32 / 65536.0 - 6.0
    }
}

impl Iterator for Sensor {
    type Item = Reading;

    fn next(&mut self) -> Option<Reading> {
        const NOISE_SD: f32 = 2.236_068;
        const { assert!((NOISE_SD * NOISE_SD - NOISE_VARIANCE).abs() < 1e-5) };
        let direction = self.direction;
        let disturbance = if self.count < 28 { 0.0 } else { 6.0 };
        self.direction = turn(direction, [0.621_61, 0.783_326_9]);
        self.count = self.count.saturating_add(1);
        let value = direction[0] * disturbance + NOISE_SD * self.noise();
        Some(Reading { direction, value })
    }
}

/// A vector turned by the angle with this cosine and sine.
pub(crate) fn turn([x, y]: [f32; 2], [cos, sin]: [f32; 2]) -> [f32; 2] {
    [cos * x - sin * y, sin * x + cos * y]
}
