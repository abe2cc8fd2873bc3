// Tests errors, logging and the timer.
#include <pthread.h>
#include <time.h>

#include "tests/harness.h"

static CuStatus misuse(void) { return CuVector_Init(NULL, 1, kCuFloat); }

TEST(the_first_error_of_a_run_is_kept_until_taken, kOnHost) {
  const char *first = NULL;
  CuVector v;
  CHECK_EQUAL(CuError_TakeFirst(&first), kCuOk);
  CHECK(strcmp(first, "") == 0);
  CuVector_Init(&v, -1, kCuFloat);
  misuse();
  CHECK_OK(CuVector_SetZero(v));
  CHECK(strstr(CuError_Message(), "null pointer") != NULL);
  CHECK_EQUAL(CuError_TakeFirst(&first), kCuErrorShape);
  CHECK(strstr(first, "CuVector_Init: a size is negative") == first);
  CHECK_EQUAL(CuError_TakeFirst(NULL), kCuOk);
}

static void *misuse_elsewhere(void *had_no_message) {
  *(bool *)had_no_message = CuError_Message()[0] == '\0';
  misuse();
  return NULL;
}

TEST(errors_belong_to_their_thread, kOnHost) {
  pthread_t thread;
  bool had_no_message = false;
  misuse();
  CuError_TakeFirst(NULL);
  CHECK(pthread_create(&thread, NULL, misuse_elsewhere, &had_no_message) == 0);
  pthread_join(thread, NULL);
  CHECK(had_no_message);
  CHECK_EQUAL(CuError_TakeFirst(NULL), kCuOk);
}

typedef struct {
  int calls;
  int32_t code;
  char message[1024];
} record;

static void remember(int32_t code, const char *message, void *context) {
  record *seen = context;
  seen->calls++;
  seen->code = code;
  snprintf(seen->message, sizeof seen->message, "%s", message);
  misuse();
}

TEST(the_error_handler_may_call_the_library, kOnHost) {
  record seen = {0};
  CuError_SetHandler(remember, &seen);
  CHECK_ERROR(CuCpu_SetNumThreads(-1), kCuErrorArgument, "thread count -1");
  CHECK(seen.calls == 1 && seen.code == kCuErrorArgument &&
        strcmp(seen.message, CuError_Message()) == 0);
  CHECK_OK(CuDevice_SelectGpuId("optional"));
  CHECK_EQUAL(seen.calls, 1);
}

TEST(logging_obeys_the_verbosity, kOnHost) {
  record seen = {0};
  CuLog_SetHandler(remember, &seen);
  CuLog_Write(1, "hidden");
  CuLog_Write(kCuLogWarning, "%d%% of %s", 5, "it");
  CHECK(seen.calls == 1 && seen.code == kCuLogWarning && strcmp(seen.message, "5% of it") == 0);
  CuLog_SetVerbosity(1);
  CuLog_Write(1, "%2000d", 1);
  CuLog_SetVerbosity(0);
  CHECK(seen.calls == 2 && strlen(seen.message) == 1023);
}

static double clock_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

// Readings of the clock bracket the timer's, however slow the machine is.
TEST(the_timer_measures_seconds, kOnHost) {
  const double before = clock_seconds();
  const CuTimer timer = CuTimer_Start();
  const double started = clock_seconds();
  nanosleep(&(struct timespec){0, 20000000}, NULL);
  const double least = clock_seconds() - started;
  const double elapsed = CuTimer_Elapsed(timer);
  CHECK(elapsed >= least - 1e-6 && elapsed <= clock_seconds() - before + 1e-6);
}

TEST(constants_have_names, kOnHost) {
  for (CuStatus s = kCuOk; s <= kCuErrorUnsupported; s++)
    CHECK(strncmp(CuStatus_Name(s), "kCu", 3) == 0);
  CHECK(strcmp(CuStatus_Name(-1), "unknown") == 0 && strcmp(CuDtype_Name(10), "unknown") == 0);
  CHECK(strcmp(CuDtype_Name(kCuBFloat16), "bfloat16") == 0);
  CHECK(CuDtype_Size(kCuComplexFloat) == 8 && CuDtype_Size(-1) == 0);
  CHECK(strcmp(CuBuild_Version(), CUMATRIX_VERSION) == 0);
}

TEST(other_code_can_report_errors, kOnHost) {
  CHECK_ERROR(CuError_Report(kCuErrorShape, "Mine", "%d is odd", 3), kCuErrorShape,
              "Mine: 3 is odd");
  CHECK_OK(CuError_Report(kCuOk, "Mine", "fine"));
  CHECK_EQUAL(CuError_TakeFirst(NULL), kCuErrorShape);
}
