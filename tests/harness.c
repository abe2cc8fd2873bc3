// Registers the tests, runs each on its devices and instruction sets, and reports in TAP.
#include "tests/harness.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

enum { kMaxTests = 256 };

typedef struct {
  const char *name;
  test_places places;
  void (*body)(void);
} test;

static test tests[kMaxTests];
static int test_count, reported, failures;
static char **filters;

typedef enum { kPassed, kFailed, kSkipped } outcome;
static jmp_buf test_end;
static char note[2048];

void test_register(const char *name, test_places places, void (*body)(void)) {
  if (test_count == kMaxTests) abort();
  tests[test_count++] = (test){name, places, body};
}

void test_fail(const char *file, int line, const char *format, ...) {
  const size_t used = (size_t)snprintf(note, sizeof note, "%.200s:%d: ", file, line);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(note + used, sizeof note - used, format, arguments);
  va_end(arguments);
  longjmp(test_end, kFailed);
}

void test_skip(const char *reason) {
  snprintf(note, sizeof note, "%s", reason);
  longjmp(test_end, kSkipped);
}

void test_check_status(const char *file, int line, const char *text, CuStatus got, CuStatus wanted,
                       const char *phrase) {
  if (got == wanted && strstr(CuError_Message(), phrase) != NULL) return;
  test_fail(file, line, "%s gave %s \"%s\", not %s \"%s\"", text, CuStatus_Name(got),
            got == kCuOk ? "" : CuError_Message(), CuStatus_Name(wanted), phrase);
}

void test_check_near(const char *file, int line, const char *text, double got, double wanted,
                     double tolerance) {
  if (isnan(wanted) ? isnan(got) : got == wanted || fabs(got - wanted) <= tolerance) return;
  test_fail(file, line, "%s is %.17g, not %.17g within %g", text, got, wanted, tolerance);
}

void test_check_values(const char *file, int line, const double *got, int64_t count,
                       const double *wanted, int wanted_count, double tolerance) {
  test_check_near(file, line, "the number of elements", (double)count, wanted_count, 0);
  for (int i = 0; i < wanted_count; i++) {
    char text[32];
    snprintf(text, sizeof text, "element %d", i);
    test_check_near(file, line, text, got[i], wanted[i], tolerance);
  }
}

static void select_gpu(void) {
  if (CuDevice_SelectGpuId("yes") == kCuOk) return;
  const char *required = getenv("CUMATRIX_REQUIRE_GPU");
  if (required != NULL && strcmp(required, "1") == 0) FAIL("%s", CuError_Message());
  test_skip(CuError_Message());
}

static int64_t live_objects(void) {
  CuMemoryUsage host = {0}, gpu = {0};
  CuDevice_GetMemoryUsage(kCuHost, &host);
  if (CuDevice_Enabled()) CuDevice_GetMemoryUsage(CuDevice_Selected(), &gpu);
  return host.objects + gpu.objects;
}

static void run_body(const test *t, bool on_gpu) {
  on_gpu ? select_gpu() : CHECK_OK(CuDevice_SelectGpuId("no"));
  const int64_t before = live_objects();
  fixtures_begin();
  t->body();
  fixtures_end();
  if (!on_gpu) CHECK_OK(CuDevice_SelectGpuId("no"));
  CHECK_OK(CuDevice_Synchronize());
  CHECK_EQUAL(live_objects(), before);
}

static outcome attempt(const test *t, bool on_gpu) {
  switch (setjmp(test_end)) {
    case kPassed: run_body(t, on_gpu); return kPassed;
    case kSkipped: return kSkipped;
    default: return kFailed;
  }
}

static void run(const test *t, const char *place, bool on_gpu) {
  char title[256];
  snprintf(title, sizeof title, "%s [%s]", t->name, place);
  for (char **filter = filters; *filter != NULL; filter++) {
    if (strstr(title, *filter) == NULL) return;
  }
  const outcome result = attempt(t, on_gpu);
  fixtures_end();
  CuError_SetHandler(NULL, NULL);
  CuLog_SetHandler(NULL, NULL);
  CuDevice_ClearThreadSelection();
  CuCpu_SetNumThreads(0);
  CuDevice_SetMathMode(kCuMathDefault);
  CuError_TakeFirst(NULL);
  failures += result == kFailed;
  printf("%sok %d - %s%s%s\n", result == kFailed ? "not " : "", ++reported, title,
         result == kSkipped  ? " # SKIP "
         : result == kFailed ? "\n# "
                             : "",
         result == kPassed ? "" : note);
  fflush(stdout);
}

static void run_without_dot_products(const test *t) {
  if (!CuCpu_UsesDotProducts(kCuInt8) && !CuCpu_UsesDotProducts(kCuBFloat16)) return;
  char place[64];
  snprintf(place, sizeof place, "%s, no dot products", CuCpu_InstructionSet());
  CuCpu_SetDotProducts(false);
  run(t, place, false);
  CuCpu_SetDotProducts(true);
}

static void run_everywhere(const test *t) {
  if (t->places >= kOnEachInstructionSet) {
    for (int32_t i = 0; CuCpu_AvailableInstructionSet(i) != NULL; i++) {
      CuCpu_SetInstructionSet(CuCpu_AvailableInstructionSet(i));
      run(t, CuCpu_InstructionSet(), false);
      if (t->places == kOnEachProductKernel) run_without_dot_products(t);
    }
    CuCpu_SetInstructionSet(NULL);
  } else if (t->places != kOnGpu) {
    run(t, "host", false);
  }
  if (t->places >= kOnEachKernelSet) {
    CuDevice_SetGenericKernels(true);
    run(t, "gpu, generic", true);
    CuDevice_SetGenericKernels(false);
  }
  if (t->places != kOnHost) run(t, "gpu", true);
}

int main(int argc, char **argv) {
  filters = argv + (argc > 0);
  for (int i = 0; i < test_count; i++) run_everywhere(&tests[i]);
  printf("1..%d\n", reported);
  return failures == 0 && reported > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
