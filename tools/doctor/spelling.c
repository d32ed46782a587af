#include "tools/doctor/doctor.h"

#include <ctype.h>
#include <string.h>

enum { LONGEST_WORD = 63, SHORTEST_PART = 4 };

static unsigned least(unsigned a, unsigned b)
{
    return a < b ? a : b;
}

/* Levenshtein's distance, one row of its matrix at a time. */
static unsigned edits(const char *typed, const char *known)
{
    unsigned length = (unsigned)strnlen(known, LONGEST_WORD);
    unsigned row[LONGEST_WORD + 1];

    for (unsigned j = 0; j <= length; j++)
        row[j] = j;
    for (; *typed != '\0'; typed++) {
        unsigned diagonal = row[0]++;

        for (unsigned j = 1; j <= length; j++) {
            bool same = tolower((unsigned char)*typed) == tolower((unsigned char)known[j - 1]);
            unsigned cost = least(diagonal + !same, least(row[j], row[j - 1]) + 1);

            diagonal = row[j];
            row[j] = cost;
        }
    }
    return row[length];
}

unsigned spelling_distance(const char *typed, const char *known)
{
    unsigned distance = edits(typed, known);
    bool part = (strlen(typed) >= SHORTEST_PART && strcasestr(known, typed) != NULL) ||
                strcasestr(typed, known) != NULL;

    if (part)
        return least(distance, LIKELY_SLIP);
    /* Three edits turn any short word into any other. */
    return 2 * (size_t)distance > strlen(known) ? distance + LIKELY_SLIP : distance;
}
