/* Wasserflow's operators for C.
 *
 * Arrays are row-major, one particle a row. No function allocates or keeps any state, so all are
 * reentrant. An array that a call writes must not overlap another argument. */

#ifndef WASSERFLOW_H
#define WASSERFLOW_H

/* Generated: run `cbindgen --output include/wasserflow.h` in bindings/c. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** Floats of workspace that `wasserflow_rwpo_step` needs. A constant if its arguments are. */
#define WASSERFLOW_RWPO_WORK(rows, dim, by_coordinate) \
  ((size_t)(rows) * (2 * (size_t)(dim) + 4 * ((by_coordinate) ? (size_t)(dim) : 1)))

/** Floats of workspace that `wasserflow_flow_step` needs. `units` counts all hidden layers. */
#define WASSERFLOW_FLOW_WORK(rows, dim, units, method) \
  ((size_t)(rows) * (2 * (size_t)(dim) + 1) * ((size_t)(method) + 1) + 5 * (size_t)(units))

/**
 * How a call ended. `wasserflow_status_text` describes each.
 */
enum WasserflowStatus
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : int32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  /**
   * Success.
   */
  WASSERFLOW_STATUS_OK = 0,
  /**
   * A required pointer is null, or a pointer is misaligned.
   */
  WASSERFLOW_STATUS_POINTER = 1,
  /**
   * An array that the call writes overlaps another argument.
   */
  WASSERFLOW_STATUS_OVERLAP = 2,
  /**
   * The sizes disagree, or their product does not fit in memory.
   */
  WASSERFLOW_STATUS_SHAPE = 3,
  /**
   * The workspace is too small.
   */
  WASSERFLOW_STATUS_CAPACITY = 4,
  /**
   * A size is zero.
   */
  WASSERFLOW_STATUS_EMPTY = 5,
  /**
   * A value is NaN or infinite, or the arithmetic overflowed.
   */
  WASSERFLOW_STATUS_NOT_FINITE = 6,
  /**
   * Two particles coincide.
   */
  WASSERFLOW_STATUS_DUPLICATE = 7,
  /**
   * The step size is not allowed.
   */
  WASSERFLOW_STATUS_STEP_SIZE = 8,
  /**
   * A penalty or threshold is negative or not finite.
   */
  WASSERFLOW_STATUS_PENALTY = 9,
  /**
   * The inverse temperature is not positive and finite.
   */
  WASSERFLOW_STATUS_BETA = 10,
  /**
   * Some other setting is not allowed.
   */
  WASSERFLOW_STATUS_SETTING = 11,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum WasserflowStatus WasserflowStatus;
#else
typedef int32_t WasserflowStatus;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

/**
 * The non-linearity of a network.
 */
enum WasserflowActivation
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : int32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  /**
   * `tanh z`.
   */
  WASSERFLOW_ACTIVATION_TANH = 0,
  /**
   * `ln(1 + e^z)`.
   */
  WASSERFLOW_ACTIVATION_SOFTPLUS = 1,
  /**
   * `z / (1 + e^-z)`.
   */
  WASSERFLOW_ACTIVATION_SILU = 2,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum WasserflowActivation WasserflowActivation;
#else
typedef int32_t WasserflowActivation;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

/**
 * How a step is taken. The value is the number of times that it evaluates the network.
 */
enum WasserflowMethod
#if defined(__cplusplus) || __STDC_VERSION__ >= 202311L
  : int32_t
#endif // defined(__cplusplus) || __STDC_VERSION__ >= 202311L
 {
  /**
   * Euler's, of order one.
   */
  WASSERFLOW_METHOD_EULER = 1,
  /**
   * Classical Runge-Kutta, of order four.
   */
  WASSERFLOW_METHOD_RK4 = 4,
};
#ifndef __cplusplus
#if __STDC_VERSION__ >= 202311L
typedef enum WasserflowMethod WasserflowMethod;
#else
typedef int32_t WasserflowMethod;
#endif // __STDC_VERSION__ >= 202311L
#endif // __cplusplus

/**
 * The sizes and settings of softmax attention.
 */
typedef struct WasserflowAttention {
  /**
   * The number of queries.
   */
  size_t queries;
  /**
   * The number of keys, and so of values.
   */
  size_t keys;
  /**
   * Coordinates of a query or key.
   */
  size_t dim;
  /**
   * Coordinates of a value or output.
   */
  size_t value_dim;
  /**
   * The factor on scores.
   */
  float scale;
  /**
   * Whether the score is `-|q - k|^2` and not `q . k`.
   */
  bool by_distance;
  /**
   * Whether query `i` sees only keys `j <= i + keys - queries`.
   */
  bool causal;
} WasserflowAttention;

/**
 * The settings of the RWPO layer. Only `step` and `beta` must be other than zero.
 */
typedef struct WasserflowRwpo {
  /**
   * The step size h, above zero.
   */
  float step;
  /**
   * The L1 penalty, zero or more.
   */
  float lambda;
  /**
   * The inverse temperature, above zero. Usually 1.
   */
  float beta;
  /**
   * Whether each coordinate is its own one-dimensional problem.
   */
  bool by_coordinate;
  /**
   * Null, or one penalty a coordinate in place of `lambda`.
   */
  const float *lambdas;
  /**
   * Null, or the point that the cloud's positions are measured from.
   */
  const float *origin;
} WasserflowRwpo;

/**
 * A velocity `f = V a_L + c + A x`, where `a_l` is the activation of `W_l a_(l-1) + b_l` and the
 * first layer takes `W_1 x + b_1 + u t`.
 */
typedef struct WasserflowNetwork {
  /**
   * The coordinates of a particle.
   */
  size_t dim;
  /**
   * The number of hidden layers, one at least.
   */
  size_t layers;
  /**
   * The units in each hidden layer.
   */
  const size_t *widths;
  /**
   * A `WasserflowActivation`.
   */
  int32_t activation;
  /**
   * Whether there is a term `A x`.
   */
  bool skip;
  /**
   * `u, V, c`, then `A` if there is one, then `W_l, b_l` for each layer. Matrices have a row an
   * output. They may be in flash.
   */
  const float *parameters;
  /**
   * The length of `parameters`.
   */
  size_t parameter_count;
} WasserflowNetwork;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * `out_i = sum over j of softmax_j(scale score(q_i, k_j) + bias_j) v_j`.
 *
 * `bias` is null or one value a key. A bias of minus infinity hides its key, and a query that sees
 * no key gives zeros.
 *
 * # Safety
 *
 * Each pointer is null or valid for the size that `attention` implies.
 */
WasserflowStatus wasserflow_attend(const struct WasserflowAttention *attention,
                                   const float *queries,
                                   const float *keys,
                                   const float *values,
                                   const float *bias,
                                   float *out);

/**
 * Moves a `rows` by `dim` cloud one RWPO step. On an error the cloud is as it was.
 *
 * `velocity` has the cloud's shape, or is null for no drift. `work` is `work_count` floats of
 * scratch: see `WASSERFLOW_RWPO_WORK`. Unless null, `self_attention` receives the mean weight that
 * a particle gives itself; near 1, the step is too small for particles to feel each other.
 *
 * # Safety
 *
 * Each pointer is null or valid for the size stated.
 */
WasserflowStatus wasserflow_rwpo_step(const struct WasserflowRwpo *layer,
                                      size_t rows,
                                      size_t dim,
                                      float *cloud,
                                      const float *velocity,
                                      float *work,
                                      size_t work_count,
                                      float *self_attention);

/**
 * Checks a starting cloud: every value finite, and no two particles equal, because a step never
 * separates those.
 *
 * # Safety
 *
 * `cloud` is null or valid for `rows` by `dim` floats.
 */
WasserflowStatus wasserflow_check_cloud(size_t rows, size_t dim, const float *cloud);

/**
 * Moves each of `count` values towards zero by `threshold`, stopping at zero. NaN stays NaN.
 *
 * # Safety
 *
 * `values` is null or valid for `count` floats.
 */
WasserflowStatus wasserflow_shrink(size_t count, float *values, float threshold);

/**
 * Carries `rows` particles along a network from `time` to `time + step`, with the log density and
 * the score (its gradient) at each. On an error they are as they were.
 *
 * `method` is a `WasserflowMethod`. `work` is `work_count` floats of scratch: see
 * `WASSERFLOW_FLOW_WORK`. Particles do not interact, so passing one at a time saves memory.
 *
 * # Safety
 *
 * Each pointer is null or valid for its size: `rows` by `dim` for `positions` and `scores`, and
 * `rows` for `log_densities`.
 */
WasserflowStatus wasserflow_flow_step(const struct WasserflowNetwork *network,
                                      int32_t method,
                                      float time,
                                      float step,
                                      size_t rows,
                                      float *positions,
                                      float *log_densities,
                                      float *scores,
                                      float *work,
                                      size_t work_count);

/**
 * A constant sentence that describes a `WasserflowStatus`.
 */
const char *wasserflow_status_text(int32_t status);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* WASSERFLOW_H */
