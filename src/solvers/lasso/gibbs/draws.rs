//! The draws that are kept.

/// Few enough for a short warm-up, and for R-hat to be near 1 once the errors are small.
pub const CHAINS: usize = 16;
/// A chain's length is a multiple of this, so that it can be halved and still show its memory.
pub const LEAST_LENGTH: usize = 8;
/// There is always room for this many draws, which if independent meet every goal.
pub const LEAST_ROOM: usize = 10_240;
/// Past that, the draws take at most 1 GB.
const MOST_VALUES: usize = 1 << 27;

/// Draws indexed by chain, then draw, then parameter.
pub struct Draws {
    pub values: Vec<f64>,
    /// Draws in each chain.
    pub length: usize,
    pub width: usize,
}

impl Draws {
    /// The longest that chains may be.
    pub fn room(&self) -> usize {
        (LEAST_ROOM.max(MOST_VALUES / self.width) / CHAINS) / LEAST_LENGTH * LEAST_LENGTH
    }

    /// Makes room for `more` draws at the end of each chain.
    pub fn grow(&mut self, more: usize) {
        let (old, new) = (self.length * self.width, (self.length + more) * self.width);
        self.values
            .reserve_exact((CHAINS * new).saturating_sub(self.values.len()));
        self.values.resize(CHAINS * new, 0.0);
        for chain in (1..CHAINS).rev() {
            self.values
                .copy_within(chain * old..(chain + 1) * old, chain * new);
        }
        self.length += more;
    }

    /// Keeps every other draw.
    pub fn halve(&mut self) {
        let half = self.length / 2;
        for kept in 0..CHAINS * half {
            let from = (kept / half * self.length + kept % half * 2 + 1) * self.width;
            self.values
                .copy_within(from..from + self.width, kept * self.width);
        }
        self.length = half;
    }
}
