//! The order in which a network's nodes are eliminated, and where each link then lives.

use super::{Error, Forward};
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::sparse::linalg::amd;
use faer::sparse::{SparseColMat, Triplet};

/// The index of a pair takes four bytes, and a gradient about a quarter of a nanosecond for each.
const MAX_PAIRS: usize = 50_000_000;

/// The symbolic half of a Cholesky factorisation that takes the electrodes last.
///
/// A node's *star* is its links to the nodes after it, once those before it are gone. Links are
/// stored star after star; the electrodes' stars are full.
pub(super) struct Elimination {
    /// Where each star begins, and where the last ends.
    pub starts: Vec<usize>,
    /// Star after star but for the electrodes', the link that joins each pair `i < j` of its tips.
    pub pairs: Vec<u32>,
    /// The place of each node in the order.
    ranks: Vec<usize>,
    /// The rank at the far end of each link.
    tips: Vec<usize>,
}

impl Elimination {
    pub fn new(forward: &Forward) -> Result<Self, Error> {
        let (nodes, size) = (forward.nodes, forward.nodes + forward.electrodes.len());
        let owned = forward.regions.iter().chain(&forward.electrodes).flatten();
        let clique = (nodes..size).flat_map(|a| (a + 1..size).map(move |b| [a, b]));
        let links: Vec<[usize; 2]> = owned.map(|link| link.ends).chain(clique).collect();
        let ranks = ranks(nodes, size, &links).ok_or(Error::Singular)?;
        let mut stars = vec![Vec::new(); size];
        for [a, b] in links {
            stars[ranks[a].min(ranks[b])].push(ranks[a].max(ranks[b]));
        }
        let (mut starts, mut tips, mut pairs) = (vec![0], Vec::new(), 0);
        for rank in 0..size {
            let mut star = std::mem::take(&mut stars[rank]);
            star.sort_unstable();
            star.dedup();
            if let [parent, others @ ..] = &star[..] {
                stars[*parent].extend(others);
                pairs += star.len() * others.len() / 2;
            }
            if pairs > MAX_PAIRS {
                return Err(Error::Mesh(format!(
                    "a mesh of {nodes} nodes is too fine to solve for every draw; use a coarser one, or --linear"
                )));
            }
            tips.extend(star);
            starts.push(tips.len());
        }
        let mut plan = Self {
            starts,
            pairs: Vec::new(),
            ranks,
            tips,
        };
        let mut joins = Vec::with_capacity(pairs);
        for star in (0..nodes).map(|rank| plan.star(rank)) {
            for (i, &a) in star.iter().enumerate() {
                joins.extend(star[i + 1..].iter().map(|&b| plan.between(a, b) as u32));
            }
        }
        plan.pairs = joins;
        Ok(plan)
    }

    fn star(&self, rank: usize) -> &[usize] {
        &self.tips[self.starts[rank]..self.starts[rank + 1]]
    }

    fn between(&self, first: usize, second: usize) -> usize {
        let found = self.star(first).binary_search(&second);
        self.starts[first] + found.expect("the tips of a star are linked")
    }

    /// Where the link between two nodes of the network lives.
    pub fn link(&self, ends: [usize; 2]) -> usize {
        let [a, b] = ends.map(|node| self.ranks[node]);
        self.between(a.min(b), a.max(b))
    }

    /// How many links there are, counting those that elimination adds.
    pub fn links(&self) -> usize {
        self.tips.len()
    }
}

/// The approximate minimum degree order, with the electrodes moved to its end.
fn ranks(nodes: usize, size: usize, links: &[[usize; 2]]) -> Option<Vec<usize>> {
    let entries: Vec<_> = links
        .iter()
        .map(|&[a, b]| Triplet::new(a, b, 1.0))
        .collect();
    let graph = SparseColMat::<usize, f64>::try_new_from_triplets(size, size, &entries).ok()?;
    let (mut order, mut ranks) = (vec![0; size], vec![0; size]);
    let mut memory = MemBuffer::new(amd::order_scratch::<usize>(size, links.len()));
    let (control, stack) = (amd::Control::default(), MemStack::new(&mut memory));
    amd::order(&mut order, &mut ranks, graph.symbolic(), control, stack).ok()?;
    let inner = order.into_iter().filter(|&node| node < nodes);
    for (rank, node) in inner.chain(nodes..size).enumerate() {
        ranks[node] = rank;
    }
    Some(ranks)
}
