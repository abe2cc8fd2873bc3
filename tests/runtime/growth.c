// Tests that bookkeeping scales linearly with the job. The linker wraps the library's comparisons
// of views and its calls of makecontext, so that they can be counted here.
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <ucontext.h>

#include "base/stack.h"
#include "cudamatrix/operand/view-tree.h"
#include "tests/harness.h"

static int64_t comparisons;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
bool __real_cmx_bounds_meet(const cmx_bounds *a, const cmx_bounds *b);
bool __wrap_cmx_bounds_meet(const cmx_bounds *a, const cmx_bounds *b) {
  comparisons++;
  return __real_cmx_bounds_meet(a, b);
}

bool __real_cmx_views_overlap(const cmx_view *a, const cmx_view *b);
bool __wrap_cmx_views_overlap(const cmx_view *a, const cmx_view *b) {
  comparisons++;
  return __real_cmx_views_overlap(a, b);
}
// NOLINTEND(bugprone-reserved-identifier)

enum { kMany = 10000, kMaxComparisonsEach = 300 };

// kMany blocks of 2 x 2, `across` to a row of them, in a random order.
static CuMatrix *blocks(int64_t across, double value) {
  const CuMatrix whole = new_matrix(2 * (kMany / across), 2 * across, kCuFloat);
  CHECK_OK(CuMatrix_Set(whole, value));
  CuMatrix *list = new_memory(kMany * sizeof *list);
  for (int64_t i = 0; i < kMany; i++) {
    const int64_t other = random_below(i + 1);
    list[i] = list[other];
    list[other] = CuMatrix_Range(whole, i / across * 2, 2, i % across * 2, 2);
  }
  return list;
}

static const int64_t kBlocksAcross[] = {kMany, 100, 1};

TEST(a_batch_of_ranges_is_checked_in_near_linear_time, kOnHost) {
  for (int i = 0; i < COUNT(kBlocksAcross); i++) {
    CuMatrix *c = blocks(kBlocksAcross[i], NAN);
    const CuMatrix *a = blocks(kBlocksAcross[i], 3);
    comparisons = 0;
    CHECK_OK(CuMatrix_AddMatMatBatched(c, 1, a, kCuNoTrans, a, kCuTrans, 0, kMany));
    CHECK(comparisons > kMany && comparisons < (int64_t)kMany * kMaxComparisonsEach);
    CHECK_MATRIX(c[kMany - 1], 0, 18, 18, 18, 18);
    c[9000] = c[17];
    CHECK_ERROR(CuMatrix_AddMatMatBatched(c, 1, a, kCuNoTrans, a, kCuTrans, 0, kMany),
                kCuErrorOverlap, "c[9000] overlaps c[17]");
  }
}

TEST(edges_between_ranges_are_found_in_near_linear_time, kOnHost) {
  for (int i = 0; i < COUNT(kBlocksAcross); i++) {
    const CuMatrix *m = blocks(kBlocksAcross[i], 0);
    CuGraph graph;
    CuGraphStats stats;
    CHECK_OK(CuGraph_Begin());
    for (int k = 1; k < kMany; k++) CHECK_OK(CuMatrix_Tanh(m[k], m[k - 1]));
    for (int k = 0; k < kMany; k++) CHECK_OK(CuMatrix_Scale(m[5], 2));
    CHECK_OK(CuGraph_End(&graph));
    comparisons = 0;
    CHECK_OK(CuGraph_GetStats(graph, &stats));
    CHECK(comparisons > kMany && comparisons < 2 * (int64_t)kMany * kMaxComparisonsEach);
    CHECK_EQUAL(stats.edges, 2 * kMany - 2);
    CHECK_OK(CuGraph_Free(&graph));
  }
}

static cmx_view listed_view(const void *views, int64_t i) { return ((const cmx_view *)views)[i]; }

TEST(the_tree_finds_every_view_that_overlaps, kOnHost) {
  enum { kViews = 500 };
  static const int64_t kStrides[] = {9, 18, 18, 18, 25};
  char *memory = new_memory(8192);
  cmx_view *views = new_memory(kViews * sizeof *views);
  for (cmx_view *v = views; v < views + kViews; v++) {
    *v = cmx_view_tight(memory + 4 * random_below(1500), 1 + random_below(8), 1 + random_below(9),
                        kCuFloat, kCuHost);
    v->row_step = kStrides[random_below(COUNT(kStrides))];
    if (random_below(4) == 0) *v = cmx_view_transposed(*v);
  }
  cmx_view_tree tree;
  CHECK_OK(cmx_view_tree_create(&tree, kViews, listed_view, views));
  for (int i = 0; i < kViews; i++) cmx_view_tree_show(&tree, i, true);
  for (int i = 0; i < kViews; i += 3) cmx_view_tree_show(&tree, i, false);
  for (const cmx_view *v = views; v < views + kViews; v++) {
    int64_t found[kViews], missed = 0;
    for (int i = 0; i < kViews; i++) missed += i % 3 != 0 && cmx_views_overlap(v, &views[i]);
    for (int64_t k = cmx_view_tree_search(&tree, v, found); k > 0; k--)
      missed -= cmx_views_overlap(v, &views[found[k - 1]]);
    CHECK_EQUAL(missed, 0);
  }
  cmx_view_tree_free(&tree);
}

// Each temporary is read once, in a random order, while new temporaries reuse the freed memory.
TEST(thousands_of_live_temporaries_share_memory_without_a_clash, kOnHost) {
  enum { kLive = 8000, kMaxLength = 200 };
  const CuVector total = new_vector(1, kCuDouble);
  CuVector *live = new_memory(kLive * sizeof *live);
  double *values = new_memory(kLive * sizeof *values), wanted = 0;
  CuGraph graph;
  CuGraphStats stats;
  CHECK_OK(CuGraph_Begin());
  for (int64_t i = 0; i < 4 * (int64_t)kLive; i++) {
    const int64_t k = i / kLive % 3 == 0 ? i % kLive : random_below(kLive);
    if (i >= kLive) {
      CHECK_OK(CuVector_AddVec(total, 1, CuVector_Range(live[k], live[k].dim - 1, 1), 1));
      CHECK_OK(CuVector_Free(&live[k]));
      wanted += values[k];
    }
    if (i >= 3 * (int64_t)kLive) continue;
    CHECK_OK(
        CuVector_InitOn(&live[k], 1 + random_below(kMaxLength), kCuDouble, kCuHost, kCuUndefined));
    CHECK_OK(CuVector_Set(live[k], values[k] = (double)i));
  }
  CHECK_OK(CuGraph_End(&graph));
  CHECK_OK(CuGraph_GetStats(graph, &stats));
  CHECK(stats.temporary_bytes < kLive * (int64_t)sizeof(double) * kMaxLength * 2 / 3);
  CHECK_OK(CuGraph_Replay(graph));
  CHECK_OK(CuGraph_Optimize(graph));
  CHECK_OK(CuGraph_Replay(graph));
  CHECK_VECTOR(total, 0, 2 * wanted);
  CHECK_OK(CuGraph_Free(&graph));
}

// ---- Spare stacks ----

static int contexts_made;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names
void __real_makecontext(ucontext_t *context, void (*body)(void), int count, ...);
void __wrap_makecontext(ucontext_t *context, void (*body)(void), int count, ...) {
  contexts_made++;
  __real_makecontext(context, body, count);
}
// NOLINTEND(bugprone-reserved-identifier)

static CuStatus check_state(const void *is_odd) {
  const bool odd = *(const bool *)is_odd;
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, NULL, &blocked);
  const bool is_callers =
      sigismember(&blocked, SIGUSR1) == odd && (fegetround() == FE_UPWARD) == odd;
  return is_callers ? kCuOk : kCuErrorArgument;
}

static void *call_deeply(void *wrong) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, SIGUSR1);
  for (int i = 0; i < 10; i++) {
    const bool odd = i % 2;
    pthread_sigmask(odd ? SIG_BLOCK : SIG_UNBLOCK, &one, NULL);
    fesetround(odd ? FE_UPWARD : FE_TONEAREST);
    *(int *)wrong += cmx_call_with_stack(SIZE_MAX, check_state, &odd) != kCuOk;
  }
  return NULL;
}

// On a CPU with shadow stacks, each context maps one that is never released.
TEST(calls_and_threads_in_turn_share_one_context_but_not_their_state, kOnHost) {
  int wrong = contexts_made = 0;
  for (int i = 0; i < 5; i++) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, call_deeply, &wrong) == 0 &&
          pthread_join(thread, NULL) == 0);
  }
  CHECK_EQUAL(wrong, 0);
  CHECK_EQUAL(contexts_made, 1);
}
