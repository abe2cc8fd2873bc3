// Gathers the rules of every primitive. Only rules.c and run/submit.c include this: the first lists
// the rules for everyone else, and the second inlines them.
#pragma once

#include "cudamatrix/primitives/attention.h"
#include "cudamatrix/primitives/copy.h"
#include "cudamatrix/primitives/factorise.h"
#include "cudamatrix/primitives/features.h"
#include "cudamatrix/primitives/fft.h"
#include "cudamatrix/primitives/fill.h"
#include "cudamatrix/primitives/fused.h"
#include "cudamatrix/primitives/index.h"
#include "cudamatrix/primitives/map.h"
#include "cudamatrix/primitives/product.h"
#include "cudamatrix/primitives/reduce.h"
#include "cudamatrix/primitives/rotary.h"
#include "cudamatrix/primitives/sparse.h"
