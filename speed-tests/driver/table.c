// Prints the results as a table, with the CPU and the GPU side by side.
#include <math.h>

#include "speed-tests/driver/results.h"

enum { kShapeWidth = 22, kNameWidth = 9, kGroupWidth = 50 };

void table_begin(const machine *shown, int count, const problem *first) {
  char title[128], type[64];
  snprintf(title, sizeof title, "%s<%s>", first->op->name, problem_type(first, type));
  printf("\n%-*s", kShapeWidth + 1 + kNameWidth, title);
  for (int i = 0; i < count; i++)
    printf(" | %-*s", kGroupWidth, shown[i].device == kCuHost ? "CPU" : "GPU");
  printf(" |\n%-*s %-*s", kShapeWidth, "shape", kNameWidth, "by");
  for (int i = 0; i < count; i++) {
    printf(" | %10s %4s %9s %8s %7s %6s ", "median us", "sd", "calls/s", "GFLOPS",
           operation_is_product(first->op) ? "error" : "GB/s", "limit");
  }
  printf(" |\n");
}

// Prints about three significant digits or more, without an exponent.
static void print_number(int width, double x) {
  printf("%*.*f ", width, x >= 100 ? 0 : x >= 10 ? 1 : x >= 1 ? 2 : 3, x);
}

static void print_group(const result *r) {
  printf(" | ");
  if (r->on == NULL) {
    printf("%*s", kGroupWidth, "");
    return;
  }
  print_number(10, r->time.median * 1e6);
  printf("%3.0f%% ", fmin(999, 100 * r->time.deviation / r->time.median));
  print_number(9, 1 / r->time.median);
  print_number(8, result_gigaflops(r));
  if (operation_is_product(r->p.op)) {  // a product's error says more than its bandwidth
    printf("%7.1e ", r->error);
  } else {
    print_number(7, result_gigabytes(r));
  }
  printf("%5.0f%%%c", 100 * result_fraction(r), !r->cold && result_fits_in_cache(r) ? '*' : ' ');
}

static void print_shape(const problem *p) {
  char text[64], label[96];
  snprintf(label, sizeof label, "%s %s", problem_shape(p, text), problem_variant(p));
  printf("%-*s ", kShapeWidth, label);
}

void table_add_skipped(const problem *p, const machine *m) {
  print_shape(p);
  printf("skipped on the %s: it needs %.1f GB, over half of the memory\n",
         m->device == kCuHost ? "CPU" : "GPU", call_footprint(p) / 1e9);
}

void table_add(const result *row, const result *ours, int count) {
  print_shape(&row->p);
  printf("%-*s", kNameWidth, row->implementation);
  for (int i = 0; i < count; i++) print_group(&row[i]);
  printf(" |");
  for (int i = 0; row != ours && i < count; i++) {
    if (row[i].on != NULL && ours[i].on != NULL)
      printf(" %.2f x our time", row[i].time.median / ours[i].time.median);
  }
  if (row == ours && count == 2 && row[0].on != NULL && row[1].on != NULL) {
    const double ratio = row[0].time.median / row[1].time.median;
    printf(" %s %.1f x faster", ratio > 1 ? "GPU" : "CPU", fmax(ratio, 1 / ratio));
  }
  printf("\n");
  fflush(stdout);
}
