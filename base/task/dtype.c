// The public sizes and names of the element types.
#include "base/task/dtype.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "fill patterns assume little-endian");

int64_t CuDtype_Size(CuDtype t) { return cmx_dtype_is_valid(t) ? cmx_dtype_size(t) : 0; }

const char *CuDtype_Name(CuDtype t) {
  static const char *const names[kCmxDtypeCount] = {
      [kCuFloat] = "float",
      [kCuDouble] = "double",
      [kCuHalf] = "half",
      [kCuBFloat16] = "bfloat16",
      [kCuInt8] = "int8",
      [kCuInt32] = "int32",
      [kCuComplexInt8] = "complex-int8",
      [kCuComplexFloat] = "complex-float",
      [kCuComplexDouble] = "complex-double",
      [kCuInt16] = "int16",
  };
  return cmx_dtype_is_valid(t) ? names[t] : "unknown";
}
