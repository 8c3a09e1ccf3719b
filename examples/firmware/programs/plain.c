/* The RWPO step as one would first write it in C: the baseline for the instruction count.
 *
 * Sizes are constants, biases are computed once a particle, and there is one expf a pair. It makes
 * no second pass for the row maximum and checks no input, both of which would cost it more. */
#include <math.h>

enum { N = 64, D = 3 };

static float clip(float x, float bound) { return x > bound ? bound : x < -bound ? -bound : x; }

void plain_step(float x[N][D], const float v[N][D], float step, float lambda, float beta) {
  static float z[N][D], bias[N];
  const float sharpness = beta / (4 * step), threshold = lambda * step;
  for (int i = 0; i < N; i++) {
    bias[i] = 0;
    for (int j = 0; j < D; j++) {
      z[i][j] = x[i][j] + step * v[i][j];
      float pull = clip(z[i][j], threshold);
      bias[i] += pull * (2 * z[i][j] - pull);
    }
  }
  for (int i = 0; i < N; i++) {
    float sum[D] = {0}, total = 0;
    for (int l = 0; l < N; l++) {
      float score = bias[l];
#pragma GCC unroll 3
      for (int j = 0; j < D; j++) score -= (z[i][j] - z[l][j]) * (z[i][j] - z[l][j]);
      float weight = expf(sharpness * score);
      total += weight;
#pragma GCC unroll 3
      for (int j = 0; j < D; j++) sum[j] += weight * z[l][j];
    }
    for (int j = 0; j < D; j++)
      x[i][j] = z[i][j] + 0.5f * (z[i][j] - clip(z[i][j], threshold) - sum[j] / total);
  }
}
