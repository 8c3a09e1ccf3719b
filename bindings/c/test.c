/* Each function of the C interface against its definition in double precision, and its refusals. */
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "wasserflow.h"

#define GIVES(status, call) assert((call) == WASSERFLOW_STATUS_##status)

enum { N = 19, D = 3, WORK = WASSERFLOW_RWPO_WORK(N, D, true) };

static float x[N * D], v[N * D], moved[N * D], work[WORK];

static bool near(double a, double b) { return fabs(a - b) < 2e-6; }

static double shrunk(double z, double threshold) { return copysign(fmax(fabs(z) - threshold, 0), z); }

/* Checks coordinates `first..last` of particle `i`, and returns its self-attention weight. */
static double check_softmax(const WasserflowRwpo *layer, int i, int first, int last) {
  double h = layer->step, z[N][D], s[N][D], sum[D] = {0}, total = 0, own = 0;
  for (int l = 0; l < N; l++)
    for (int j = 0; j < D; j++) {
      z[l][j] = layer->origin[j] + x[l * D + j] + h * v[l * D + j];
      s[l][j] = shrunk(z[l][j], layer->lambdas[j] * h);
    }
  for (int l = 0; l < N; l++) {
    double logit = 0;
    for (int j = first; j < last; j++)
      logit += layer->lambdas[j] * fabs(s[l][j]) / 2 +
               (pow(s[l][j] - z[l][j], 2) - pow(z[i][j] - z[l][j], 2)) / (4 * h);
    double weight = exp(layer->beta * logit);
    total += weight;
    if (l == i) own = weight;
    for (int j = first; j < last; j++) sum[j] += weight * z[l][j];
  }
  for (int j = first; j < last; j++)
    assert(near(layer->origin[j] + moved[i * D + j], z[i][j] + (s[i][j] - sum[j] / total) / 2));
  return own / total;
}

static void a_step_is_its_definition(bool by_coordinate) {
  const float lambdas[D] = {0, 1, 3}, origin[D] = {0.5f, 0, -0.25f};
  const WasserflowRwpo layer = {0.125f, 99, 1.5f, by_coordinate, lambdas, origin};
  const size_t needed = WASSERFLOW_RWPO_WORK(N, D, by_coordinate);
  float reported;
  memcpy(moved, x, sizeof x);
  GIVES(CAPACITY, wasserflow_rwpo_step(&layer, N, D, moved, v, work, needed - 1, &reported));
  GIVES(OK, wasserflow_rwpo_step(&layer, N, D, moved, v, work, needed, &reported));
  const int width = by_coordinate ? 1 : D;
  double own = 0;
  for (int i = 0; i < N; i++)
    for (int j = 0; j < D; j += width) own += check_softmax(&layer, i, j, j + width);
  assert(near(reported, own * width / (N * D)));
}

static void a_refused_step_leaves_the_cloud(void) {
  WasserflowRwpo layer = {.step = 0.1f, .beta = 1};
  memcpy(moved, x, sizeof x);
  GIVES(POINTER, wasserflow_rwpo_step(NULL, N, D, moved, v, work, WORK, NULL));
  GIVES(POINTER, wasserflow_rwpo_step(&layer, N, D, NULL, v, work, WORK, NULL));
  GIVES(OVERLAP, wasserflow_rwpo_step(&layer, N, D, moved, moved, work, WORK, NULL));
  GIVES(OVERLAP, wasserflow_rwpo_step(&layer, N, D, moved, v, work, WORK, work + WORK - 1));
  GIVES(EMPTY, wasserflow_rwpo_step(&layer, 0, D, moved, v, work, WORK, NULL));
  /* Products that wrap round, as a count and as bytes. */
  GIVES(SHAPE, wasserflow_rwpo_step(&layer, SIZE_MAX / 2 + 2, 2, moved, v, work, WORK, NULL));
  GIVES(SHAPE, wasserflow_rwpo_step(&layer, SIZE_MAX / 4 + 2, 1, moved, v, work, WORK, NULL));
  const float unknown[N * D] = {[7] = NAN};
  GIVES(NOT_FINITE, wasserflow_rwpo_step(&layer, N, D, moved, unknown, work, WORK, NULL));
  layer.lambda = -1;
  GIVES(PENALTY, wasserflow_rwpo_step(&layer, N, D, moved, NULL, work, WORK, NULL));
  layer.step = 0;
  GIVES(STEP_SIZE, wasserflow_rwpo_step(&layer, N, D, moved, NULL, work, WORK, NULL));
  layer.beta = 0;
  GIVES(BETA, wasserflow_rwpo_step(&layer, N, D, moved, NULL, work, WORK, NULL));
  assert(memcmp(moved, x, sizeof x) == 0);

  GIVES(OK, wasserflow_check_cloud(N, D, moved));
  GIVES(NOT_FINITE, wasserflow_check_cloud(N, D, unknown));
  memcpy(moved + (N - 1) * D, moved + D, D * sizeof *moved);
  GIVES(DUPLICATE, wasserflow_check_cloud(N, D, moved));
  assert(strstr(wasserflow_status_text(WASSERFLOW_STATUS_DUPLICATE), "coincide"));
  assert(strstr(wasserflow_status_text(-1), "unknown"));
}

static void shrinking_works_in_place(void) {
  memcpy(moved, x, sizeof x);
  GIVES(PENALTY, wasserflow_shrink(N * D, moved, -1));
  GIVES(OK, wasserflow_shrink(N * D, moved, 0.5f));
  for (int i = 0; i < N * D; i++) assert(near(moved[i], shrunk(x[i], 0.5)));
}

static void attention_is_a_weighted_mean(void) {
  WasserflowAttention attention = {.queries = 2, .keys = 3, .dim = 1, .value_dim = 2, .scale = 0.5f};
  const float queries[] = {1, 2}, keys[] = {0, 1, 5}, values[] = {1, 0, 0, 1, 9, 9};
  const float bias[] = {0, 0.25f, -INFINITY};
  float out[4];
  GIVES(OK, wasserflow_attend(&attention, queries, keys, values, bias, out));
  assert(near(out[0], 1 / (1 + exp(0.75))) && near(out[3], 1 / (1 + exp(-1.25))));
  attention.by_distance = attention.causal = true;
  GIVES(OK, wasserflow_attend(&attention, queries, keys, values, NULL, out));
  assert(near(out[0], 1 / (1 + exp(0.5))));
}

/* Along x' = tanh x, sinh x grows as e^t. Here the density starts flat, so its score starts at 0. */
static void a_flow_step_follows_the_closed_form(WasserflowMethod method, float h) {
  static const float weights[] = {0, 1, 0, 1, 0};
  const size_t width = 1, needed = WASSERFLOW_FLOW_WORK(2, 1, 1, method);
  WasserflowNetwork network = {1, 1, &width, WASSERFLOW_ACTIVATION_TANH, false, weights, 5};
  const float start[] = {0.5f, -1};
  float at[] = {0.5f, -1}, log_density[2] = {0}, score[2] = {0};
#define FLOW(method, step, count) \
  wasserflow_flow_step(&network, method, 0, step, 2, at, log_density, score, work, count)
  GIVES(CAPACITY, FLOW(method, h, needed - 1));
  GIVES(SETTING, FLOW(2, h, WORK));
  GIVES(NOT_FINITE, FLOW(method, INFINITY, needed));
  GIVES(OK, FLOW(method, h, needed));
  for (int i = 0; i < 2; i++) {
    double end = asinh(sinh(start[i]) * exp(h)), squeeze = cosh(end) / cosh(start[i]) / exp(h);
    assert(near(at[i], end) && near(log_density[i], log(squeeze)));
    assert(near(score[i], tanh(end) - tanh(start[i]) * squeeze));
  }
  network.parameter_count = 4;
  GIVES(SHAPE, FLOW(method, h, needed));
  network.activation = 3;
  GIVES(SETTING, FLOW(method, h, needed));
}

int main(void) {
  for (int i = 0; i < N * D; i++) x[i] = (float)sin(i * i), v[i] = (float)cos(3 * i);
  a_step_is_its_definition(false);
  a_step_is_its_definition(true);
  a_refused_step_leaves_the_cloud();
  shrinking_works_in_place();
  attention_is_a_weighted_mean();
  a_flow_step_follows_the_closed_form(WASSERFLOW_METHOD_EULER, 0.001f);
  a_flow_step_follows_the_closed_form(WASSERFLOW_METHOD_RK4, 0.1f);
  puts("the C interface passes");
  return 0;
}
