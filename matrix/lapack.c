// Hands factorisations to LAPACKE. Its _work forms neither allocate nor print.
#include "config.h"
#include "matrix/cpu.h"

#ifdef CMX_HAVE_LAPACK
#include <lapacke.h>
#include <stdlib.h>

_Static_assert(sizeof(lapack_int) == 4, "pivots are kept as int32");

// Calls the routine in the task's precision. void pointers suit either.
#define CALL(routine, ...)                                                                \
  (task->out.dtype == kCuFloat ? LAPACKE_s##routine##_work(LAPACK_COL_MAJOR, __VA_ARGS__) \
                               : LAPACKE_d##routine##_work(LAPACK_COL_MAJOR, __VA_ARGS__))

static int run_stacked(const cmx_task *task, int member) {
  const int n = (int)task->out.cols;
  const cmx_view *sides = &task->list[0];
  void *a = cmx_view_at(&task->out, (int64_t)member * n, 0);
  if (task->variant == kCmxCholesky) return CALL(potrf, 'U', n, a, n);
  return CALL(trtrs, 'U', task->variant == kCmxSolveLower ? 'T' : 'N', 'N', n, (int)sides->rows, a,
              n, (void *)cmx_view_at(sides, 0, (int64_t)member * n), (int)sides->cols);
}

// Workspace queries come back as a float, which can round down; these are the documented bounds.
static int64_t workspace_for(cmx_factorisation how, int64_t m, int64_t n, bool has_vectors) {
  const int64_t blocked = 64 * (m + 2 * n) + 4160;
  return blocked + (how == kCmxEigenvectors         ? 2 * n * n
                    : how == kCmxSvd && has_vectors ? 4 * n * n
                    : how == kCmxSvd                ? n * n
                                                    : 0);
}

static CuStatus run_one(const cmx_task *task, int32_t *info) {
  const int m = (int)task->out.cols, n = (int)task->out.rows;
  void *a = task->out.data, *first = task->list[0].data, *second = task->list[1].data;
  const int64_t room = workspace_for(task->variant, m, n, second != NULL),
                integer_room = 8 * (int64_t)n + 3;
  if (room > INT32_MAX)
    return cmx_fail(kCuErrorShape, "the matrix is too large for LAPACK's 32-bit sizes");
  int32_t *integers = malloc(sizeof(int32_t) * (size_t)integer_room);
  void *work = malloc((size_t)(room * cmx_dtype_size(task->out.dtype)));
  const int size = (int)room;
  const bool has_memory = integers != NULL && work != NULL;
  switch (has_memory ? task->variant : -1) {
    case kCmxLu: *info = CALL(getrf, n, n, a, n, first); break;
    case kCmxSolveLu: *info = CALL(getrs, 'N', n, n, a, n, first, second, n); break;
    case kCmxQr: *info = CALL(geqrf, m, n, a, m, first, work, size); break;
    case kCmxExpandQr: *info = CALL(orgqr, m, n, n, a, m, first, work, size); break;
    case kCmxEigenvalues:
    case kCmxEigenvectors:
      *info = CALL(syevd, task->variant == kCmxEigenvectors ? 'V' : 'N', 'U', n, a, n, first, work,
                   size, integers, (int)integer_room);
      break;
    case kCmxSvd:
      *info = CALL(gesdd, second != NULL ? 'S' : 'N', m, n, a, m, first, second, m,
                   (void *)task->list[2].data, n, work, size, integers);
      break;
    default: break;
  }
  free(integers);
  free(work);
  return has_memory ? kCuOk : cmx_no_memory();
}

CuStatus cmx_cpu_factorise(const cmx_task *task) {
  int32_t *infos = (int32_t *)task->total.data;
  if (!cmx_factorisation_is_stacked(task->variant)) return run_one(task, infos);
  for (int member = 0; member < task->total.cols; member++)
    infos[member] = run_stacked(task, member);
  return kCuOk;
}

#else

CuStatus cmx_cpu_factorise(const cmx_task *task) {
  (void)task;
  return cmx_fail(kCuErrorUnsupported,
                  "this build has no LAPACK: install LAPACKE (Debian: "
                  "liblapacke-dev) and configure again, or use a GPU");
}

#endif
