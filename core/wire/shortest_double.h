/* The C interface to `std::to_chars`, since C has no call that finds a double's fewest digits. */
#pragma once

#include <stddef.h>

enum { SHORTEST_DOUBLE_SIZE = 32 };

/* Writes the fewest digits that read back as the finite `number`, and returns their size. They have
 * the form that "%.15g" gives, or "%.16g" or "%.17g" if there are that many. */
size_t shortest_double(char text[SHORTEST_DOUBLE_SIZE], double number);
