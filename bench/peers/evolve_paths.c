/* Paths of dX = b dt + sqrt(2D) dW by Heun's rule, in single precision, LANES at a time.
 * evolve.py defines DIM and chooses a drift. */
#include <math.h>
#include <stdint.h>

#define LANES 64
#define EACH_LANE for (int k = 0; k < LANES; k++)
#define EACH_VARIABLE for (int i = 0; i < DIM; i++)
#define PI 3.14159265f

typedef float Block[DIM][LANES];

static void drift(float t, const float (*restrict x)[LANES], float (*restrict b)[LANES]) {
#ifdef LORENZ96
    (void)t;
    EACH_VARIABLE {
        const int next = (i + 1) % DIM, last = (i + DIM - 1) % DIM, before = (i + DIM - 2) % DIM;
        EACH_LANE b[i][k] = (x[next][k] - x[before][k]) * x[last][k] - x[i][k] + 8;
    }
#else /* examples/soft_particles.toml */
    const float cx = 2 * cosf(PI * t), cy = 2 * sinf(PI * t);
    for (int i = 0; i < DIM; i += 2) {
        EACH_LANE {
            const float dx = x[i][k] - cx, dy = x[i + 1][k] - cy, pull = -0.32f * (dx * dx + dy * dy);
            b[i][k] = pull * dx, b[i + 1][k] = pull * dy;
        }
        for (int j = 0; j < i; j += 2) {
#pragma GCC ivdep
            EACH_LANE {
                const float dx = x[i][k] - x[j][k], dy = x[i + 1][k] - x[j + 1][k];
                const float push = 80.0f / DIM * expf(-2 * fminf(dx * dx + dy * dy, 20));
                b[i][k] += push * dx, b[i + 1][k] += push * dy;
                b[j][k] -= push * dx, b[j + 1][k] -= push * dy;
            }
        }
    }
#endif
}

/* A hash of a counter, strictly between 0 and 1. */
static inline float uniform(uint32_t n) {
    n = (n ^ n >> 16) * 0x7feb352du;
    n = (n ^ n >> 15) * 0x846ca68bu;
    return ((int32_t)((n ^ n >> 16) >> 9) + 0.5f) / 8388608;
}

/* Moves `count` blocks from one time to another. `counter` numbers the first random draw. */
void advance(Block *blocks, int count, float from, float to, int steps, float diffusion, uint32_t counter) {
    static Block first, second, ahead;
    const float dt = (to - from) / steps;
    for (Block *x = blocks; x < blocks + count; x++)
        for (int step = 0; step < steps; step++) {
            drift(from + step * dt, *x, first);
            EACH_VARIABLE {
                for (int k = 0; k < LANES / 2; k++) {
                    const float radius = sqrtf(-4 * diffusion * dt * logf(uniform(counter + k)));
                    const float angle = 2 * PI * uniform(counter + LANES / 2 + k);
                    /* A sine beside a cosine would become one call, which has no vector form. */
                    (*x)[i][k] += radius * cosf(angle);
                    (*x)[i][k + LANES / 2] += radius * cosf(angle - PI / 2);
                }
                counter += LANES;
                EACH_LANE ahead[i][k] = (*x)[i][k] + dt * first[i][k];
            }
            drift(from + (step + 1) * dt, ahead, second);
            EACH_VARIABLE EACH_LANE (*x)[i][k] += dt / 2 * (first[i][k] + second[i][k]);
        }
}
