#include <stddef.h>

/* The total of the values. */
double total(const double *values, size_t count) {
	return count ? values[0] + total(values + 1, count - 1) : 0;
}
