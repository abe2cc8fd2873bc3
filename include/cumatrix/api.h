/* Macros that the other public headers share. */
#ifndef CUMATRIX_API_H_
#define CUMATRIX_API_H_

#include <stdbool.h>
#include <stdint.h>

#if defined(__GNUC__)
#define CUMATRIX_BEGIN_EXPORT _Pragma("GCC visibility push(default)")
#define CUMATRIX_END_EXPORT _Pragma("GCC visibility pop")
#define CUMATRIX_PRINTF(text, first) __attribute__((__format__(__printf__, text, first)))
#else
#define CUMATRIX_BEGIN_EXPORT
#define CUMATRIX_END_EXPORT
#define CUMATRIX_PRINTF(text, first)
#endif

/* clang-format off */
#ifdef __cplusplus
#define CUMATRIX_BEGIN_API extern "C" { CUMATRIX_BEGIN_EXPORT
#define CUMATRIX_END_API CUMATRIX_END_EXPORT }
#else
#define CUMATRIX_BEGIN_API CUMATRIX_BEGIN_EXPORT
#define CUMATRIX_END_API CUMATRIX_END_EXPORT
#endif
/* clang-format on */

#endif /* CUMATRIX_API_H_ */
