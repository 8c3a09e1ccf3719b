/* Spreads 64 particles over the density exp(-(x - 1)^2 / 2 - |x| / 2), in static memory. */
#include <stdio.h>

#include "wasserflow.h"

enum { ROWS = 64, DIM = 1 };

static float cloud[ROWS], velocity[ROWS];
static float work[WASSERFLOW_RWPO_WORK(ROWS, DIM, false)];

int main(void) {
  const WasserflowRwpo layer = {.step = 0.02f, .lambda = 0.5f, .beta = 1};
  for (int i = 0; i < ROWS; i++) cloud[i] = (float)i / ROWS;

  WasserflowStatus status = wasserflow_check_cloud(ROWS, DIM, cloud);
  for (int step = 0; step < 300 && status == WASSERFLOW_STATUS_OK; step++) {
    for (int i = 0; i < ROWS; i++) velocity[i] = 1 - cloud[i];
    status = wasserflow_rwpo_step(&layer, ROWS, DIM, cloud, velocity, work,
                                  sizeof work / sizeof *work, NULL);
  }
  if (status != WASSERFLOW_STATUS_OK) {
    printf("error: %s\n", wasserflow_status_text(status));
    return 1;
  }

  float mean = 0, variance = 0;
  for (int i = 0; i < ROWS; i++) mean += cloud[i] / ROWS;
  for (int i = 0; i < ROWS; i++) variance += (cloud[i] - mean) * (cloud[i] - mean) / ROWS;
  printf("mean %.3f, variance %.3f\n", mean, variance);
  return 0;
}
