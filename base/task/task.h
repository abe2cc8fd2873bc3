// A tagged pointer to a task of any primitive, for code that treats all primitives alike.
#pragma once

#include "base/task/primitives.h"

#define CMX_ID(Name, ...) kCmx##Name,
typedef enum { CMX_PRIMITIVES(CMX_ID) } cmx_primitive;
#undef CMX_ID

// This only points to the task, and is passed by value.
#define CMX_POINTER(Name, name, kind) const cmx_##name##_task *name;
typedef struct {
  cmx_primitive primitive;
  union {
    const void *any;
    CMX_PRIMITIVES(CMX_POINTER)
  };
} cmx_task;
#undef CMX_POINTER

// Makes a cmx_task from a pointer to a task. The pointer's type determines the primitive.
#define CMX_TASK(...) \
  ((cmx_task){_Generic(*(__VA_ARGS__)CMX_PRIMITIVES(CMX_PRIMITIVE_OF_TYPE)), {(__VA_ARGS__)}})
#define CMX_PRIMITIVE_OF_TYPE(Name, name, kind) , cmx_##name##_task : kCmx##Name

#define CMX_MEMBER(Name, name, kind) cmx_##name##_task name;
typedef union {
  CMX_PRIMITIVES(CMX_MEMBER)
} cmx_task_space;
#undef CMX_MEMBER

static inline size_t cmx_task_size(cmx_task task) {
#define CMX_SIZE(Name, name, kind) sizeof(cmx_##name##_task),
  static const size_t kSizes[] = {CMX_PRIMITIVES(CMX_SIZE)};
#undef CMX_SIZE
  return kSizes[task.primitive];
}

// Returns the number of operands stored inside the task, which is 0 if it only points to them.
CMX_INLINE int cmx_operands_within(cmx_task task) {
#define CMX_HELD(Name, name, kind) sizeof(task.name->operands) / sizeof(cmx_view),
  static const int kHeld[] = {CMX_PRIMITIVES(CMX_HELD)};  // NOLINT(bugprone-sizeof-expression)
#undef CMX_HELD
  return kHeld[task.primitive];
}

CMX_INLINE cmx_operands cmx_operands_of(cmx_task task) {
  const cmx_operands within = {(const cmx_view *)task.any, cmx_operands_within(task)};
  return within.count > 0 ? within : *(const cmx_operands *)task.any;
}

#define CMX_FOR_EACH_OPERAND(v, operands) \
  for (const cmx_view *v = (operands).at, *v##_end = v + (operands).count; v < v##_end; v++)

// Returns whether the task returns a scalar to the caller, who must therefore wait for it.
CMX_INLINE bool cmx_task_is_awaited(cmx_task task) {
  const cmx_operands operands = cmx_operands_of(task);
  uint32_t flags = 0;
  CMX_FOR_EACH_OPERAND(v, operands) flags |= v->flags;
  return flags & kCmxScalar;
}

static inline bool cmx_takes_indexes(cmx_task task) {
  enum { kKernel = false, kIndexed = true, kLibrary = false };
#define CMX_KIND(Name, name, kind) k##kind,
  static const bool kTakes[] = {CMX_PRIMITIVES(CMX_KIND)};
#undef CMX_KIND
  return kTakes[task.primitive];
}

// Returns NULL unless the task is a batch of products.
static inline const cmx_batch *cmx_batch_of(cmx_task task) {
  return task.primitive == kCmxGemm ? task.gemm->batch : NULL;
}
