/* Quantities as people read them. The text is returned by value, so it lasts to the end of the
 * expression: printf("%s in %s", claes_format_size(n).text, claes_format_seconds(t).text). */
#ifndef CLAES_TOOLS_FORMAT_H
#define CLAES_TOOLS_FORMAT_H

#include <stdint.h>

struct claes_text {
    char text[32]; /* ASCII, so that its length is its width. */
};

/* In powers of 1024: "16 B", "128 KiB", "1.50 GiB". */
struct claes_text claes_format_size(uint64_t bytes);

/* "21.0 ns", "46.2 us", "3.10 ms", "1.42 s", "2 min 05 s", "1 h 07 min". */
struct claes_text claes_format_seconds(double seconds);

/* In powers of 1000: "45.0 MB/s", "3.40 GB/s", "546 GB/s". */
struct claes_text claes_format_rate(double bytes_per_second);

#endif
