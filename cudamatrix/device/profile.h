// Adds to the profile's two tables: the totals for each function, and the nodes.
#pragma once

#include "cumatrix/profile.h"

void cmx_add_to_total(const char *name, int64_t calls, double seconds);
void cmx_add_to_nodes(const CuProfileNode *node);
