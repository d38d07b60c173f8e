/* Compares the elementary functions of an exported C file with the C library's long double ones. */
#include <float.h>
#include <stdio.h>

#include MODEL

static const long double epsilon = sizeof(SCALAR) == 4 ? (long double)FLT_EPSILON : (long double)DBL_EPSILON;
static const long double min_normal = sizeof(SCALAR) == 4 ? (long double)FLT_MIN : (long double)DBL_MIN;

static int count_errors(SCALAR x) {
  const long double z = (long double)x;
  const long double exact[] = {expl(z), expm1l(z), logl(z), log1pl(z), tanhl(z), erfcl(z), 1 / (1 + expl(-z))};
  SCALAR y[model_OUTPUTS];
  int error_count = 0;
  model_predict(&x, y);
  for (int i = 0; i < 7; ++i) {
    const SCALAR expected = (SCALAR)exact[i];
    /* erfc is computed from exp(-x * x), which amplifies the rounding error of x * x. */
    const long double max_error = epsilon * (i == 5 && z > 0 ? 4 + fminl(z * z, 1000) : 4);
    if (i == 6 && y[i] == 0 && exact[i] < 2 * min_normal) continue; /* The sigmoid underflows early. */
    if (isfinite(expected) ? fabsl((long double)y[i] - exact[i]) <= max_error * (fabsl(exact[i]) + min_normal)
                           : y[i] == expected || (isnan(y[i]) && isnan(expected)))
      continue;
    printf("function %d of %Lg is %.17Lg; expected %.17Lg\n", i, z, (long double)y[i], exact[i]);
    ++error_count;
  }
  return error_count;
}

int main(void) {
  int error_count = count_errors(0) + count_errors(-1) + count_errors((SCALAR)NAN) +
                    count_errors((SCALAR)INFINITY) + count_errors(-(SCALAR)INFINITY);
  for (long double x = min_normal * epsilon; x < 1 / min_normal; x *= x > 1e-3L && x < 1e3L ? 1.001L : 1.1L)
    error_count += count_errors((SCALAR)x) + count_errors((SCALAR)-x);
  return error_count != 0;
}
