/* The parts of `claes doctor`. Each prints its piece of the report and records what it finds; the
 * findings are printed together at the end. */
#ifndef CLAES_DOCTOR_H
#define CLAES_DOCTOR_H

#include "tools/common/config.h"

#include <openssl/types.h>
#include <stdio.h>

/* findings.c */

enum severity {
    FAULT,   /* claes is bypassed, broken, or not doing what it was told. The exit status is 1. */
    WARNING, /* It works here and now, but some use will go wrong. */
    NOTE,
    SEVERITIES
};

struct findings {
    FILE *stream; /* Writes to `text`. */
    char *text;
    size_t bytes;
    unsigned count[SEVERITIES];
};

CLAES_CHECKED bool findings_open(struct findings *findings);

/* Records a cause. A call of `cure` follows it. */
__attribute__((format(printf, 3, 4))) void finding(struct findings *findings,
                                                   enum severity severity, const char *format, ...);
__attribute__((format(printf, 2, 3))) void cure(struct findings *findings, const char *format, ...);

/* Prints the findings and frees them. The counts stay. */
void findings_close(struct findings *findings);

/* Prints one line of the report, with control characters as spaces. */
__attribute__((format(printf, 1, 2))) void report(const char *format, ...);

/* spelling.c */

/* How unlike two words are, letter case aside: the edits between them, or less where one holds the
 * other. Up to LIKELY_SLIP, `typed` was probably meant to be `known`. */
unsigned spelling_distance(const char *typed, const char *known);
enum { LIKELY_SLIP = 3 };

struct doctor {
    struct findings findings;
    struct claes_config config;
    struct claes_config sample; /* The one built or installed with this command, if it is found. */
    struct claes_policy policy; /* That of `config`. */
    bool system_config;         /* Neither --config nor OPENSSL_CONF chose the file. */
    bool on_request; /* The system's file leaves claes out: programs have to ask for it. */
    bool wired;      /* The file leads from `openssl_conf` to a section for claes. */
    bool settings_valid;
    struct claes_settings settings; /* Those in force, if they are valid. */
};

static inline bool is_offered(const struct doctor *doctor, const struct claes_cipher *cipher)
{
    return claes_cipher_offer(&doctor->settings, cipher) == CLAES_OFFERED;
}

/* wiring.c: the file's way to claes, and advice on what else it and the environment hold. */
void check_wiring(struct doctor *doctor);
void give_advice(struct doctor *doctor);

/* Records, as the cure of the last finding, how to have all programs use claes. */
void cure_by_sample(struct doctor *doctor);

/* policy.c: what the file has lost of the system's, and why claes stands aside under FIPS. */
void check_system_kept(struct doctor *doctor);
void explain_fips(struct doctor *doctor, unsigned served);

/* settings.c: each setting with its origin, and keys and variables that claes would not see. */
void check_settings(struct doctor *doctor);

/* serving.c: loads the file as programs do, and asks who serves each cipher. */
void check_serving(struct doctor *doctor);

/* answers.c: runs each cipher that the module loaded in `libctx` offers against known answers. */
void check_answers(struct doctor *doctor, OSSL_LIB_CTX *libctx);

/* routes.c: the host routine, the device and its self-test, and the size at which routes begin. */
void check_routes(struct doctor *doctor);

#endif
