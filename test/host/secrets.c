/* To be run under valgrind, which reports each branch and address that depends on undefined bytes.
 * Here those are the key and the data, so a constant-time routine draws no report. */
#include "engine_core/host/cpu.h"
#include "engine_core/modes/chunks.h"
#include "engine_core/modes/mode.h"

#include <stdio.h>
#include <string.h>
#include <valgrind/memcheck.h>

enum { PASSED = 0, FAILED = 1, SKIPPED = 77 };
enum { BLOCK = 16, MOST_BYTES = CLAES_CHUNK_BYTES + 11 * BLOCK };

/* How many reports each step drew. */
struct reports {
    unsigned schedule, blocks;
};

/* All that the host does for a request: its own pieces, and what a device's need. */
static void run_request(struct claes_request request, size_t bytes)
{
    static uint8_t in[MOST_BYTES], out[MOST_BYTES], tags[2 * BLOCK];
    const struct claes_mode *mode = request.mode;
    (void)VALGRIND_MAKE_MEM_UNDEFINED(in, bytes);
    request.in = in;
    request.out = out;
    request.bytes = bytes;
    if (mode->chunk_bytes != 0) {
        request.tags = tags;
        request.padding = 3;
    }
    for (size_t offset = 0; offset < bytes; offset += CLAES_CHUNK_BYTES) {
        size_t left = bytes - offset;
        struct claes_piece piece =
            claes_piece_of(&request, offset, left < CLAES_CHUNK_BYTES ? left : CLAES_CHUNK_BYTES);
        struct claes_edges edges;
        struct claes_constants constants;
        claes_edges_expect(&edges, &piece);
        (void)claes_pages_expected(&piece, 0);
        if (mode->prepare != NULL)
            mode->prepare(&piece, &(struct claes_teams){.count = 1, .share = 1024}, &constants);
        mode->on_host(&piece, false);
        mode->on_host(&piece, true);
        claes_request_fold(&request, &piece);
    }
}

/* A message whose AAD and text end within a block. */
static void run_message(const struct claes_request *request, enum claes_op op, size_t bytes)
{
    static uint8_t text[3 * BLOCK], tag[BLOCK];
    const struct claes_gcm_routine *gcm = request->routine->gcm;
    struct claes_gcm_state state = {.counter = request->counter};
    (void)VALGRIND_MAKE_MEM_UNDEFINED(text, bytes);
    gcm->hash(request->hash_key, state.hash, text, bytes);
    gcm->run[op](request->key, request->hash_key, &state, text, text, bytes);
    gcm->finish(request->key, request->hash_key, &state, bytes, bytes, tag);
}

static struct reports run_mode(const struct claes_algorithm *algorithm,
                               const struct claes_mode *mode, enum claes_host choice)
{
    const struct claes_routine *routine = algorithm->routine(choice);
    struct claes_sample_keys keys;
    struct claes_request request = claes_sample_request(algorithm, routine, mode, &keys);
    uint8_t raw[32] = {0};
    (void)VALGRIND_MAKE_MEM_UNDEFINED(raw, sizeof raw);
    if (mode == &claes_xts_encrypt || mode == &claes_xts_decrypt)
        (void)VALGRIND_MAKE_MEM_UNDEFINED(&request.counter, sizeof request.counter);

    unsigned before = VALGRIND_COUNT_ERRORS;
    routine->expand(&keys.cipher, raw, algorithm->key_bytes, mode->inverse_key);
    unsigned between = VALGRIND_COUNT_ERRORS;
    if (mode->join != NULL)
        routine->gcm->expand(&keys.hash, &keys.cipher);
    /* As after an IV that is not 12 bytes. */
    if (mode == &claes_gcm_encrypt || mode == &claes_gcm_decrypt) {
        keys.hash.in_counter = true;
        (void)VALGRIND_MAKE_MEM_UNDEFINED(&request.counter, sizeof request.counter);
    }
    for (size_t bytes = 1; mode == &claes_gcm_encrypt && bytes < 3 * BLOCK; bytes += 5) {
        run_message(&request, CLAES_OP_ENCRYPT, bytes);
        run_message(&request, CLAES_OP_DECRYPT, bytes);
    }
    for (size_t blocks = 1; blocks <= 17; blocks += 2)
        run_request(request, blocks * BLOCK);
    if (choice != CLAES_HOST_TTABLE) /* Each report takes time. */
        run_request(request, MOST_BYTES);
    return (struct reports){between - before, VALGRIND_COUNT_ERRORS - between};
}

/* The T-table is the control: each of its steps must be reported. */
static bool check(enum claes_host choice, unsigned features, const char *gcm_name)
{
    claes_cpu_features = CLAES_CPU_DETECTED | features;
    bool right = strcmp(claes_aes_gcm_routine(choice)->name, gcm_name) == 0;
    printf("features %#x: %s\n", features, claes_aes_gcm_routine(choice)->name);
    for (size_t i = 0; i < CLAES_ALGORITHMS; i++) {
        const struct claes_algorithm *algorithm = &claes_algorithms[i];
        for (size_t j = 0; i != CLAES_MAGMA && algorithm->modes[j] != NULL; j++) {
            struct reports got = run_mode(algorithm, algorithm->modes[j], choice);
            bool leaks = choice == CLAES_HOST_TTABLE;
            if ((got.schedule > 0) == leaks && (got.blocks > 0) == leaks)
                continue;
            printf("FAILED: %s with a %zu-byte key: %u reports for its schedule, %u for the rest\n",
                   algorithm->modes[j]->name, algorithm->key_bytes, got.schedule, got.blocks);
            right = false;
        }
    }
    return right;
}

#if defined(__aarch64__)
#define INSTRUCTIONS "armv8"
enum { SHUFFLE = 0 };
#else
#define INSTRUCTIONS "aesni"
enum { SHUFFLE = CLAES_CPU_SSSE3 };
#endif

int main(void)
{
    unsigned all = SHUFFLE | CLAES_CPU_AES | CLAES_CPU_CLMUL;
    bool has_all = claes_cpu_has(all);
    bool right = check(CLAES_HOST_AUTO, 0, "bitsliced");
    if (has_all) {
        right &= check(CLAES_HOST_AUTO, SHUFFLE, "bitsliced");
        right &= check(CLAES_HOST_AUTO, SHUFFLE | CLAES_CPU_AES, INSTRUCTIONS "+portable");
        right &= check(CLAES_HOST_AUTO, all, INSTRUCTIONS);
    } else {
        puts("SKIPPED in part: this CPU lacks AES instructions or carry-less multiplication");
    }
    right &= check(CLAES_HOST_TTABLE, 0, "ttable");
    return !right ? FAILED : has_all ? PASSED : SKIPPED;
}
