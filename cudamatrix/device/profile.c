// Accumulates and prints the profile's totals and nodes.
#include "cudamatrix/device/profile.h"

#include <stddef.h>
#include <stdio.h>

#include "base/lock.h"
#include "cudamatrix/device/gpu.h"
#include "cumatrix/log.h"

enum { kMaxRows = 512, kPrintedTotals = 15, kPrintedNodes = 30 };

// The rows are sorted by time, longest first. In the totals, only a row's function is set.
typedef struct {
  CuProfileNode rows[kMaxRows];
  int count;
} table;

static table totals, node_table;  // under kCmxLockSettings

// A node's key is its fields before and after the accumulated sums.
static bool have_same_key(const CuProfileNode *a, const CuProfileNode *b) {
  return memcmp(a, b, offsetof(CuProfileNode, calls)) == 0 && a->batch == b->batch &&
         a->heads == b->heads && a->entries == b->entries && strcmp(a->plan, b->plan) == 0;
}

static int index_of(const table *t, const CuProfileNode *node) {
  int i = 0;
  while (i < t->count && !have_same_key(&t->rows[i], node)) i++;
  return i;
}

static void add(table *t, const CuProfileNode *node) {
  static const CuProfileNode kOthers = {.function = "others"};
  cmx_lock(kCmxLockSettings);
  const CuProfileNode *key =
      t->count >= kMaxRows - 1 && index_of(t, node) == t->count ? &kOthers : node;
  int i = index_of(t, key);
  if (i == t->count) t->rows[t->count++] = (CuProfileNode){0};
  CuProfileNode sum = *key;
  sum.calls = t->rows[i].calls + node->calls;
  sum.seconds = t->rows[i].seconds + node->seconds;
  sum.flops = t->rows[i].flops + node->flops;
  sum.bytes = t->rows[i].bytes + node->bytes;
  for (; i > 0 && t->rows[i - 1].seconds < sum.seconds; i--) t->rows[i] = t->rows[i - 1];
  t->rows[i] = sum;
  cmx_unlock(kCmxLockSettings);
}

void cmx_add_to_total(const char *name, int64_t calls, double seconds) {
  CuProfileNode total = {.calls = calls, .seconds = seconds};
  snprintf(total.function, sizeof total.function, "%s", name);
  add(&totals, &total);
}

void cmx_add_to_nodes(const CuProfileNode *node) { add(&node_table, node); }

int64_t CuDevice_GetProfile(CuProfileEntry *entries, int64_t capacity) {
  cmx_lock(kCmxLockSettings);
  const int count = totals.count;
  for (int i = 0; i < cmx_min(count, capacity) && entries != NULL; i++) {
    entries[i] = (CuProfileEntry){.calls = totals.rows[i].calls, .seconds = totals.rows[i].seconds};
    memcpy(entries[i].name, totals.rows[i].function, sizeof entries[i].name);
  }
  cmx_unlock(kCmxLockSettings);
  return count;
}

int64_t CuDevice_GetProfileNodes(CuProfileNode *nodes, int64_t capacity) {
  cmx_lock(kCmxLockSettings);
  const int count = node_table.count;
  for (int i = 0; i < cmx_min(count, capacity) && nodes != NULL; i++) nodes[i] = node_table.rows[i];
  cmx_unlock(kCmxLockSettings);
  return count;
}

void CuDevice_ResetProfile(void) {
  cmx_lock(kCmxLockSettings);
  totals.count = node_table.count = 0;
  cmx_unlock(kCmxLockSettings);
}

// ---- Reports ----

void CuDevice_PrintProfile(void) {
  CuProfileEntry longest[kPrintedTotals];
  const int64_t count = cmx_min(CuDevice_GetProfile(longest, kPrintedTotals), kPrintedTotals);
  if (count == 0) return;
  for (const CuProfileEntry *e = longest; e < longest + count; e++)
    CuLog_Write(kCuLogInfo, "%10.6f s %9lld calls  %s", e->seconds, (long long)e->calls, e->name);
  CuDevice_PrintMemoryUsage();
}

static void append_size(char *text, size_t room, const char *name, int64_t size) {
  if (size > 0)
    snprintf(text + strlen(text), room - strlen(text), " %s=%lld", name, (long long)size);
}

static void print_node(const CuProfileNode *n) {
  char gigaflops[32] = "-", terms[32] = "", others[96] = "";
  append_size(others, sizeof others, "batch", n->batch);
  append_size(others, sizeof others, "heads", n->heads);
  append_size(others, sizeof others, "entries", n->entries);
  if (n->flops > 0) snprintf(gigaflops, sizeof gigaflops, "%.1f", n->flops / n->seconds / 1e9);
  if (n->terms > 0) snprintf(terms, sizeof terms, "x%lld", (long long)n->terms);
  CuLog_Write(kCuLogInfo,
              "%10.6f s %9lld calls %9s GFLOPS %7.1f GB/s  %s %lldx%lld%s%s %s, in %s%s%s",
              n->seconds, (long long)n->calls, gigaflops, n->bytes / n->seconds / 1e9, n->work,
              (long long)n->rows, (long long)n->cols, terms, others, CuDtype_Name(n->dtype),
              n->function, n->plan[0] != '\0' ? ", by " : "", n->plan);
}

// Locks for one row at a time, because the stack may be small and the log handler may call the
// library.
void CuDevice_PrintProfileNodes(void) {
  for (int i = 0; i < kPrintedNodes; i++) {
    cmx_lock(kCmxLockSettings);
    const CuProfileNode node = i < node_table.count ? node_table.rows[i] : (CuProfileNode){0};
    cmx_unlock(kCmxLockSettings);
    if (node.calls > 0) print_node(&node);
  }
}

static void print_memory_of(CuDevice d) {
  CuMemoryUsage usage;
  char name[16] = "Host";
  if (CuDevice_GetMemoryUsage(d, &usage) != kCuOk) return;
  if (d != kCuHost) snprintf(name, sizeof name, "GPU %d", cmx_gpu_index(d));
  CuLog_Write(kCuLogInfo, "%s: %lld bytes in %lld objects, %lld at the peak, %lld pooled", name,
              (long long)usage.used_bytes, (long long)usage.objects, (long long)usage.peak_bytes,
              (long long)usage.pooled_bytes);
}

void CuDevice_PrintMemoryUsage(void) {
  print_memory_of(kCuHost);
  for (uint64_t gpus = cmx_open_gpus(); gpus != 0; gpus &= gpus - 1)
    print_memory_of(cmx_gpu_at(__builtin_ctzll(gpus)));
}
