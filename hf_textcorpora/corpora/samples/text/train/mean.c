#include <stddef.h>

/* The mean of the values, or 0 if there are none. */
double mean(const double *values, size_t count) {
	double total = 0;
	for (size_t i = 0; i < count; i++) {
		total += values[i];
	}
	return count ? total / count : 0;
}
