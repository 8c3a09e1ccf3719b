// The softmax force and multi-head attention, and their adjoints, in memory that grows with the
// tokens. Every sum belongs to one block, which forms the scores that it needs afresh. So there are
// no atomic additions, and the bits repeat.
#include "symp_tiles.cuh"

namespace symp {

constexpr float BITS = 1.4426950408889634f;  // log2(e)

DEVICE u32 seen(const Pairs& a, u32 row) { return a.causal ? a.past + row + 1 : a.rows; }

// How much of a token's numbers has been worked out.
enum Known { NOTHING, MASSES, ADJOINTS };

// With the root b = exp(s/2) and u = exp(-ℓ), a weight is b² + κ_i (b u_i)²/2 + κ_j (b u_j)²/2, of
// which no part overflows before the whole does.
struct Force {
  struct Token {
    float half_kappa, u, offset, mass_bar;
  };
  static constexpr bool NORMALISED = false;

  static DEVICE float scale(const Pairs&) { return 1; }
  static DEVICE float count(const Pairs& a, u32 row) { return seen(a, row); }

  // `key` counts from the first token of the past.
  static DEVICE Token token(const Pairs& a, u32 batch, u32, u32 key, Known known) {
    const u64 at = u64(batch) * a.rows + key - a.past;
    const float kappa = a.kappa[u64(batch) * (a.past + a.rows) + key];
    const float log_mass = key < a.past ? a.earlier[u64(batch) * a.past + key] : a.log_mass[at];
    const float mass_bar = known == ADJOINTS ? a.row_bar[at] - 2 * kappa * a.kappa_bar[at] : 0;
    return {kappa / 2, expf(-log_mass), -log2f(a.causal ? key + 1 : a.rows) / 2, mass_bar};
  }

  static DEVICE float root(float score, const Token& query) { return fast_exp2(fmaf(score, BITS / 2, query.offset)); }

  // Turns a score into a weight, and the change Ḡ_i·v_j into the adjoint of the score.
  static DEVICE void weigh(float, float& score, float& change, const Token& query, const Token& key) {
    const float b = root(score, query), x = b * query.u, y = b * key.u;
    score = fmaf(query.half_kappa * x, x, fmaf(key.half_kappa * y, y, b * b));
    change = fmaf(score, change, query.mass_bar * (b * x));
  }
};

struct Heads {
  struct Token {
    float log_mass, mean;
  };
  static constexpr bool NORMALISED = true;

  static DEVICE float scale(const Pairs& a) { return 1 / sqrtf(a.width); }
  static DEVICE float count(const Pairs&, u32) { return 1; }

  static DEVICE Token token(const Pairs& a, u32 batch, u32 head, u32 key, Known known) {
    if (key < a.past) return {};
    const u64 at = (u64(batch) * a.rows + key - a.past) * a.heads + head;
    return {a.log_mass[at], known == ADJOINTS ? a.row_bar[at] : 0};
  }

  static DEVICE void weigh(float scale, float& score, float& change, const Token& query, const Token&) {
    score = fast_exp2(BITS * (product(scale, score) - query.log_mass));
    change = scale * score * (change - query.mean);
  }
};

// A block's own tokens, as queries or as keys, against the others that they pair with.
template <class Rule> struct Sweep {
  using Token = typename Rule::Token;

  const Pairs& a;
  const Tiles tiles;
  const float scale;
  u32 first, slab, head, batch;

  DEVICE Sweep(const Pairs& a, bool slabs) : a(a), tiles{a.tensor != 0}, scale(Rule::scale(a)) {
    // The last rows have the most to do under the mask, so they start first.
    const u32 count = div_ceil(a.rows, OWN_ROWS);
    u32 index = blockIdx.x;
    first = (count - 1 - peel(index, count)) * OWN_ROWS;
    slab = peel(index, slabs ? div_ceil(a.width, SLAB) : 1), head = peel(index, a.heads), batch = index;
  }

  DEVICE Window whole(const Rows& array, u32 row, u32 end) const {
    return {array, batch, row, end, head * a.width, (head + 1) * a.width};
  }

  DEVICE Window part(const Rows& array, u32 row, u32 end) const {
    return {array, batch, row, end, head * a.width + slab * SLAB, (head + 1) * a.width};
  }

  // Calls `pair(half, score, change, query, key)` on each of this thread's pairs, where `half` tells
  // which of its two rows is the own token. A hidden pair has the score -inf. After each tile of others
  // comes `finish(scores, changes, start, end)`. Pair 0 of the tiles is left with their q or k, and
  // pair 1 with their Ḡ or v.
  template <bool AS_KEYS, bool CHANGES, class Pair, class Finish> DEVICE void run(Known known, Pair pair, Finish finish) const {
    const u32 begin = AS_KEYS && a.causal ? first : 0;
    const u32 end = AS_KEYS ? a.rows : seen(a, min(first + OWN_ROWS, a.rows) - 1);
    const auto token = [&](u32 key, u32 keys) {
      return known != NOTHING && key < keys ? Rule::token(a, batch, head, key, known) : Token{};
    };
    const Token mine[2] = {token(a.past + first + row_of(0), a.past + a.rows),
                           token(a.past + first + row_of(2), a.past + a.rows)};
    Token* theirs = reinterpret_cast<Token*>(Tiles::tokens());
#pragma unroll 1
    for (u32 start = begin; start < end; start += OTHER_ROWS) {
      __syncthreads();
      if (threadIdx.x < OTHER_ROWS) theirs[threadIdx.x] = token(start + threadIdx.x, end);
      Scores scores = {}, changes = {};
      tiles.score(scores, 0, whole(AS_KEYS ? a.k : a.q, first, a.rows), whole(AS_KEYS ? a.q : a.k, start, end), start == begin);
      if constexpr (CHANGES) {
        tiles.score(changes, 1, whole(AS_KEYS ? a.v : a.out_bar, first, a.rows), whole(AS_KEYS ? a.out_bar : a.v, start, end), start == begin);
      }
      UNROLLED (int n = 0; n < OTHER_ROWS / 2; n++) {
        const int piece = n / 4, i = n % 4;
        const u32 own = first + row_of(i), other = start + column_of(piece, i);
        const bool visible = other < end && (AS_KEYS ? own < seen(a, other) : other < seen(a, own));
        const Token that = theirs[column_of(piece, i)];
        if (!visible) scores[piece][i] = -INFINITY;
        pair(i / 2, scores[piece][i], changes[piece][i], AS_KEYS ? that : mine[i / 2], AS_KEYS ? mine[i / 2] : that);
      }
      finish(scores, changes, start, end);
    }
  }

  DEVICE auto weigh() const {
    return [this](int, float& score, float& change, const Token& query, const Token& key) {
      Rule::weigh(scale, score, change, query, key);
    };
  }

  // Writes a number for each own token, from the first of the four lanes that share it.
  DEVICE void write(float* column, int half, float x) const {
    const u32 row = first + row_of(2 * half);
    if (row < a.rows && threadIdx.x % 4 == 0) column[(u64(batch) * a.rows + row) * a.heads + head] = x;
  }

  // ℓ, by a streaming log-sum-exp.
  DEVICE void masses() const {
    float peak[2] = {-FLT_MAX, -FLT_MAX}, total[2] = {};
    const auto weight = [&](float gap) { return fast_exp2(BITS * scale * gap); };
    run<false, false>(NOTHING, [](int, float&, float&, const Token&, const Token&) {}, [&](Scores& scores, Scores&, u32, u32) {
      UNROLLED (int half = 0; half < 2; half++) {
        float top = peak[half], sum = 0;
        UNROLLED (int j = 0; j < OTHER_ROWS / 4; j++) top = max(top, scores[j / 2][2 * half + j % 2]);
        UNROLLED (int j = 0; j < OTHER_ROWS / 4; j++) sum += weight(scores[j / 2][2 * half + j % 2] - top);
        total[half] = fmaf(total[half], weight(peak[half] - top), sum), peak[half] = top;
      }
    });
    UNROLLED (int half = 0; half < 2; half++) {
      const float top = max_lanes(peak[half], 4), sum = sum_lanes(total[half] * weight(peak[half] - top), 4);
      write(a.log_mass, half, product(scale, top) + logf(sum / Rule::count(a, first + row_of(2 * half))));
    }
  }

  // The output. Attention divides by the weights' own total, which undoes the rounding of ℓ.
  DEVICE void sum() const {
    Sums sums = {};
    float total[2] = {};
    run<false, false>(MASSES, weigh(), [&](Scores& weights, Scores&, u32 start, u32 end) {
      UNROLLED (int n = 0; n < OTHER_ROWS / 2; n++) total[n % 4 / 2] += tiles.operand(weights[n / 4][n % 4]);
      tiles.gather(sums, weights, 0, part(a.v, start, end), false);
    });
    if constexpr (Rule::NORMALISED) {
      UNROLLED (int half = 0; half < 2; half++) total[half] = 1 / sum_lanes(total[half], 4);
      UNROLLED (int n = 0; n < SLAB / 2; n++) sums[n / 4][n % 4] *= total[n % 4 / 2];
    }
    part(a.out, first, a.rows).write(sums);
  }

  DEVICE void pull_queries() const {
    Sums q_bar = {};
    run<false, true>(ADJOINTS, weigh(), [&](Scores&, Scores& adjoints, u32 start, u32 end) {
      tiles.gather(q_bar, adjoints, 0, part(a.k, start, end), a.width <= SLAB);
    });
    part(a.bars[0], first, a.rows).write(q_bar);
  }

  DEVICE void pull_keys() const {
    Sums k_bar = {}, v_bar = {};
    run<true, true>(ADJOINTS, weigh(), [&](Scores& weights, Scores& adjoints, u32 start, u32 end) {
      tiles.gather(k_bar, adjoints, 0, part(a.q, start, end), a.width <= SLAB);
      tiles.gather(v_bar, weights, 1, part(a.out_bar, start, end), a.width <= SLAB);
    });
    part(a.bars[1], first, a.rows).write(k_bar), part(a.bars[2], first, a.rows).write(v_bar);
  }
};

// κ̄ = Σ (b u)² e / 2, with the token's own u, over the pairs in which it is the query or the key.
DEVICE void pull_kappa(const Pairs& a) {
  using Token = Force::Token;
  const Sweep<Force> sweep(a, false);
  float sums[2] = {};
  const auto terms = [&](bool as_key) {
    return [&sums, as_key](int half, float score, float change, const Token& query, const Token& key) {
      const float x = Force::root(score, query) * (as_key ? key.u : query.u);
      sums[half] = fmaf(x * change, x, sums[half]);
    };
  };
  const auto nothing = [](Scores&, Scores&, u32, u32) {};
  sweep.run<false, true>(MASSES, terms(false), nothing);
  sweep.run<true, true>(MASSES, terms(true), nothing);
  UNROLLED (int half = 0; half < 2; half++) sweep.write(a.kappa_bar, half, sum_lanes(sums[half], 4) / 2);
}

}  // namespace symp

KERNEL(force_mass, Pairs, TILE_THREADS) { symp::Sweep<symp::Force>(a, false).masses(); }
KERNEL(force_sum, Pairs, TILE_THREADS) { symp::Sweep<symp::Force>(a, true).sum(); }
KERNEL(force_pull_kappa, Pairs, TILE_THREADS) { symp::pull_kappa(a); }
KERNEL(force_pull_queries, Pairs, TILE_THREADS) { symp::Sweep<symp::Force>(a, true).pull_queries(); }
KERNEL(force_pull_keys, Pairs, TILE_THREADS) { symp::Sweep<symp::Force>(a, true).pull_keys(); }
KERNEL(heads_mass, Pairs, TILE_THREADS) { symp::Sweep<symp::Heads>(a, false).masses(); }
KERNEL(heads_sum, Pairs, TILE_THREADS) { symp::Sweep<symp::Heads>(a, true).sum(); }
KERNEL(heads_pull_queries, Pairs, TILE_THREADS) { symp::Sweep<symp::Heads>(a, true).pull_queries(); }
KERNEL(heads_pull_keys, Pairs, TILE_THREADS) { symp::Sweep<symp::Heads>(a, true).pull_keys(); }
