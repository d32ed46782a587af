/* The functions that take `at` move it past what they accept. No token holds a NUL, so none of them
 * passes the text's end. */
#include "python/native/safetensors.h"

#include <float.h>
#include <locale.h>
#include <math.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>

/* safetensors allows 127 levels, of which the header and a tensor's description are two. */
enum { MOST_NESTING = 125 };

static char peek(const char **at)
{
    while (**at == ' ' || **at == '\n' || **at == '\r' || **at == '\t')
        ++*at;
    return **at;
}

static bool take(const char **at, char mark)
{
    bool found = peek(at) == mark;
    *at += found;
    return found;
}

static bool take_literal(const char **at, const char *literal)
{
    bool found = peek(at) == *literal && strncmp(*at, literal, strlen(literal)) == 0;
    *at += found ? strlen(literal) : 0;
    return found;
}

/* Returns the UTF-16 unit of an escape such as \u00e9, or -1. */
static int take_unit(const char **at)
{
    int unit = 0;
    if (strncmp(*at, "\\u", 2) != 0)
        return -1;
    for (int i = 2; i < 6; i++) {
        int digit = OPENSSL_hexchar2int((unsigned char)(*at)[i]);
        if (digit < 0)
            return -1;
        unit = 16 * unit + digit;
    }
    *at += 6;
    return unit;
}

/* Returns the escaped character if it is a visible one of ASCII, '?' for any other, or else -1. */
static int take_escape(const char **at)
{
    if ((*at)[1] != '\0' && strchr("\"\\/bfnrt", (*at)[1]) != NULL) {
        *at += 2;
        return '?';
    }
    int unit = take_unit(at);
    if (unit >= 0xd800 && unit < 0xe000) {
        int low = unit < 0xdc00 ? take_unit(at) : -1;
        return low >= 0xdc00 && low < 0xe000 ? '?' : -1;
    }
    return unit < 0 || (unit > ' ' && unit <= '~') ? unit : '?';
}

/* `word` gets enough of the string to tell whether it is one of the format's own. */
static bool take_string(const char **at, char word[CLAES_WORD_ROOM])
{
    size_t kept = 0;
    if (!take(at, '"'))
        return false;
    while (**at != '"') {
        if ((unsigned char)**at < ' ')
            return false;
        int letter = **at == '\\' ? take_escape(at) : (unsigned char)*(*at)++;
        if (letter < 0)
            return false;
        if (kept < CLAES_WORD_ROOM - 1)
            word[kept++] = (char)letter;
    }
    word[kept] = '\0';
    return take(at, '"');
}

static bool take_key(const char **at, char word[CLAES_WORD_ROOM])
{
    return take_string(at, word) && take(at, ':');
}

static bool take_digits(const char **at)
{
    const char *start = *at;
    while (**at >= '0' && **at <= '9')
        ++*at;
    return *at != start;
}

static bool take_whole_number(const char **at)
{
    const char *start = *at;
    return take_digits(at) && (*start != '0' || *at == start + 1);
}

static bool fits_a_double(const char *number)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (plain == (locale_t)0)
        return false;
    bool fits = isfinite(strtod_l(number, NULL, plain));
    freelocale(plain);
    return fits;
}

static bool take_number(const char **at)
{
    const char *start = *at;
    *at += **at == '-';
    if (!take_whole_number(at) || (**at == '.' && !(take(at, '.') && take_digits(at))))
        return false;
    if (**at != 'e' && **at != 'E')
        return *at - start <= DBL_MAX_10_EXP || fits_a_double(start);
    *at += (*at)[1] == '+' || (*at)[1] == '-' ? 2 : 1;
    return take_digits(at) && fits_a_double(start);
}

/* NOLINTNEXTLINE(misc-no-recursion): `levels` bounds it. */
static bool take_any(const char **at, int levels)
{
    char word[CLAES_WORD_ROOM], first = peek(at), last = first == '{' ? '}' : ']';
    if (first == '"')
        return take_string(at, word);
    if (first != '{' && first != '[')
        return take_literal(at, "true") || take_literal(at, "false") || take_literal(at, "null") ||
               take_number(at);
    if (levels == 0)
        return false;
    ++*at;
    if (take(at, last))
        return true;
    do {
        if ((first == '{' && !take_key(at, word)) || !take_any(at, levels - 1))
            return false;
    } while (take(at, ','));
    return take(at, last);
}

static bool take_count(const char **at, uint64_t *count)
{
    peek(at);
    const char *digit = *at;
    if (!take_whole_number(at))
        return false;
    for (*count = 0; digit < *at; digit++) {
        if (__builtin_mul_overflow(*count, 10, count) ||
            __builtin_add_overflow(*count, *digit - '0', count))
            return false;
    }
    return true;
}

static bool take_counts(const char **at, uint64_t counts[], size_t room, size_t *found)
{
    *found = 0;
    if (!take(at, '['))
        return false;
    if (take(at, ']'))
        return true;
    do {
        if (*found == room || !take_count(at, &counts[(*found)++]))
            return false;
    } while (take(at, ','));
    return take(at, ']');
}

static bool take_metadata(const char **at)
{
    char word[CLAES_WORD_ROOM];
    if (!take(at, '{'))
        return take_literal(at, "null");
    if (take(at, '}'))
        return true;
    do {
        if (!take_key(at, word) || !take_string(at, word))
            return false;
    } while (take(at, ','));
    return take(at, '}');
}

enum field { DTYPE, SHAPE, OFFSETS, OTHER };

static const struct {
    const char *name;
    enum claes_scan_result fault;
} fields[] = {
    [DTYPE] = {"dtype", CLAES_SCAN_BAD_DTYPE},
    [SHAPE] = {"shape", CLAES_SCAN_BAD_SHAPE},
    [OFFSETS] = {"data_offsets", CLAES_SCAN_BAD_OFFSETS},
    [OTHER] = {NULL, CLAES_SCAN_BAD_JSON},
};

static bool take_field(const char **at, enum field field, struct claes_scan *scan)
{
    size_t found;
    switch (field) {
    case DTYPE:
        return take_string(at, scan->dtype);
    case SHAPE:
        return take_counts(at, scan->shape, CLAES_MOST_DIMENSIONS, &scan->dimensions);
    case OFFSETS:
        return take_counts(at, scan->offsets, 2, &found) && found == 2;
    default:
        return take_any(at, MOST_NESTING);
    }
}

static enum claes_scan_result take_description(const char **at, struct claes_scan *scan)
{
    bool seen[OTHER + 1] = {false};
    if (!take(at, '{') || take(at, '}'))
        return CLAES_SCAN_NO_DESCRIPTION;
    do {
        char word[CLAES_WORD_ROOM];
        if (!take_key(at, word))
            return CLAES_SCAN_BAD_JSON;
        enum field field = DTYPE;
        while (field != OTHER && strcmp(word, fields[field].name) != 0)
            field++;
        if (field != OTHER && seen[field])
            return CLAES_SCAN_REPEATED_FIELD;
        seen[field] = true;
        if (!take_field(at, field, scan))
            return fields[field].fault;
    } while (take(at, ','));
    if (!take(at, '}'))
        return CLAES_SCAN_BAD_JSON;
    for (enum field field = DTYPE; field != OTHER; field++) {
        if (!seen[field])
            return fields[field].fault;
    }
    return CLAES_SCAN_TENSOR;
}

enum claes_scan_result claes_scan_next(struct claes_scan *scan, const char *text, size_t bytes)
{
    const char *at = text + scan->position;
    bool first = scan->position == 0;
    if (first && !take(&at, '{'))
        return CLAES_SCAN_BAD_JSON;
    for (; !take(&at, '}'); first = false) {
        char word[CLAES_WORD_ROOM];
        if ((!first && !take(&at, ',')) || peek(&at) != '"')
            return CLAES_SCAN_BAD_JSON;
        scan->name_start = (size_t)(at - text);
        if (!take_string(&at, word))
            return CLAES_SCAN_BAD_JSON;
        scan->name_end = (size_t)(at - text);
        if (!take(&at, ':'))
            return CLAES_SCAN_BAD_JSON;
        if (strcmp(word, "__metadata__") != 0) {
            enum claes_scan_result result = take_description(&at, scan);
            scan->position = (size_t)(at - text);
            return result;
        }
        if (scan->has_metadata || !take_metadata(&at))
            return CLAES_SCAN_BAD_METADATA;
        scan->has_metadata = true;
    }
    peek(&at);
    return at == text + bytes ? CLAES_SCAN_END : CLAES_SCAN_BAD_JSON;
}

enum claes_scan_result claes_scan_all(struct claes_scan *scan, const char *text, size_t bytes)
{
    enum claes_scan_result result = CLAES_SCAN_TENSOR;
    while (result == CLAES_SCAN_TENSOR)
        result = claes_scan_next(scan, text, bytes);
    return result;
}
