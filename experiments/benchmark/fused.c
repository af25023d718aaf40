/* One EM step as a single loop in C: the limit for any array library on one core.
   CLASSES and DEPTH are given to the compiler, so that it unrolls the inner loops. */
#include <math.h>
#include <string.h>

/* `rows` holds each task's responses, worker * CLASSES + answer. The confusion matrices and the
   prior are updated in place, `counts` is scratch, and the log-likelihood is returned. */
double step(long tasks, long workers, const int *rows, double *restrict confusion,
            double *restrict prior, double *restrict counts) {
  double value = 0, shares[CLASSES] = {0};
  memset(counts, 0, sizeof(double) * workers * CLASSES * CLASSES);
  for (long n = 0; n < tasks; n++, rows += DEPTH) {
    double belief[CLASSES], total = 0;
    memcpy(belief, prior, sizeof belief);
    for (int l = 0; l < DEPTH; l++)
      for (int k = 0; k < CLASSES; k++) belief[k] *= confusion[rows[l] * CLASSES + k];
    for (int k = 0; k < CLASSES; k++) total += belief[k];
    value += log(total);
    for (int k = 0; k < CLASSES; k++) shares[k] += belief[k] /= total;
    for (int l = 0; l < DEPTH; l++)
      for (int k = 0; k < CLASSES; k++) counts[rows[l] * CLASSES + k] += belief[k];
  }
  for (long m = 0; m < workers; m++)
    for (int k = 0; k < CLASSES; k++) {
      long column = m * CLASSES * CLASSES + k;
      double total = 0;
      for (int j = 0; j < CLASSES; j++) total += counts[column + j * CLASSES] += 1e-10;
      for (int j = 0; j < CLASSES; j++)
        confusion[column + j * CLASSES] = counts[column + j * CLASSES] / total;
    }
  for (int k = 0; k < CLASSES; k++) prior[k] = shares[k] / tasks;
  return value;
}
