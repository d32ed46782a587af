/* GHASH at the includer's width; see vector.h. An element is held as its block with the bytes
 * reversed. Carry-less products of such numbers are those of RFC 8452's POLYVAL, whose reduction
 * takes two multiplications, and they agree with GHASH once one factor is `twisted`.
 *
 * `powers` holds H^GROUP_BLOCKS down to H, twisted, so a group of blocks needs one reduction.
 * H has the same place at every width, so single blocks can be left to the narrowest. */

enum { MOST_POWERS = 32 };
_Static_assert(sizeof((struct claes_hash_key *)0)->powers / AES_BLOCK >= MOST_POWERS + LANES - 1,
               "a vector that begins at H lies within the powers");

#define MODULUS UINT64_C(0xc200000000000000)

/* Has `value` computed here. Otherwise compilers gather the sums at the group's end, and keep the
 * products, which reveal H, on the stack until then. */
#define SETTLE(value) __asm__ volatile("" : "+v"(value))

/* In each lane, a sum of products that is not yet reduced. */
struct products {
    vector low, middle, high;
};

static inline vector load_element(const uint8_t *block)
{
    return big_endian(widen(_mm_loadu_si128((const __m128i *)block)));
}

static inline void store_element(uint8_t *block, vector element)
{
    _mm_storeu_si128((__m128i *)block, first_lane(big_endian(element)));
}

/* The first lane times x, in every lane. */
static inline vector twisted(vector element)
{
    __m128i value = first_lane(element);
    __m128i carries = _mm_srai_epi32(_mm_shuffle_epi32(value, 0xd3), 31);
    __m128i overflow = carries & _mm_set_epi32((int)(MODULUS >> 32), 1, 0, 1);
    return spread(_mm_add_epi64(value, value) ^ overflow);
}

SPECIALIZED struct products products_of(vector a, vector b)
{
    return (struct products){CLMUL(a, b, 0x00), CLMUL(a, b, 0x01) ^ CLMUL(a, b, 0x10),
                             CLMUL(a, b, 0x11)};
}

SPECIALIZED void add_products(struct products *sum, vector a, vector b)
{
    struct products more = products_of(a, b);
    sum->low ^= more.low;
    sum->middle ^= more.middle;
    sum->high ^= more.high;
}

static inline vector fold_half(vector value)
{
    return swap_halves(value) ^ CLMUL(value, halves(0, MODULUS), 0x00);
}

SPECIALIZED vector reduce(struct products sum)
{
    return sum.high ^ fold_half(sum.middle ^ fold_half(sum.low));
}

/* Where the powers from H^exponent down begin. */
static inline const uint8_t *powers_from(const struct claes_hash_key *hash_key, size_t exponent)
{
    return (const uint8_t *)hash_key->powers + (MOST_POWERS - exponent) * AES_BLOCK;
}

/* Gives the state after at most a group of blocks. A state is zero but for its first lane. */
SPECIALIZED vector hash_blocks(const struct claes_hash_key *hash_key, vector hash,
                               const uint8_t *data, size_t blocks)
{
    const uint8_t *powers = powers_from(hash_key, blocks);
    struct products sum = products_of(big_endian(load_blocks(data, blocks)) ^ hash, load(powers));
    for (size_t i = LANES; i < blocks; i += LANES) {
        add_products(&sum, big_endian(load_blocks(data + i * AES_BLOCK, blocks - i)),
                     load(powers + i * AES_BLOCK));
        SETTLE(sum.low);
        SETTLE(sum.middle);
        SETTLE(sum.high);
    }
    return widen(sum_of_lanes(reduce(sum)));
}

static __attribute__((noinline)) void hash_any(const struct claes_hash_key *hash_key, uint8_t *hash,
                                               const uint8_t *data, size_t bytes)
{
    vector state = load_element(hash);
    while (bytes >= AES_BLOCK) {
        size_t blocks = bytes < GROUP_BYTES ? bytes / AES_BLOCK : GROUP_BLOCKS;
        state = hash_blocks(hash_key, state, data, blocks);
        data += blocks * AES_BLOCK;
        bytes -= blocks * AES_BLOCK;
    }
    store_element(hash, state);
    if (bytes > 0) {
        claes_xor_portable(hash, hash, data, bytes);
        claes_gcm_aesni.multiply(hash, hash_key->h);
    }
}

/* Each message hashes a few single blocks, which wait on latency. */
static void hash_data(const struct claes_hash_key *hash_key, uint8_t *hash, const uint8_t *data,
                      size_t bytes)
{
    if (bytes != AES_BLOCK) {
        hash_any(hash_key, hash, data, bytes);
        return;
    }
    if (LANES > 1) {
        claes_gcm_aesni.hash(hash_key, hash, data, bytes);
        return;
    }
    vector h = load(powers_from(hash_key, 1));
    store_element(hash, reduce(products_of(load_element(hash) ^ load_element(data), h)));
}

static void multiply(uint8_t *a, const uint8_t *b)
{
    store_element(a, reduce(products_of(load_element(a), twisted(load_element(b)))));
}

/* Each step doubles the number of powers that are known. */
static void expand_hash_key(struct claes_hash_key *hash_key, const struct claes_key *key)
{
    static const uint8_t zeros[AES_BLOCK];
    uint8_t *end = (uint8_t *)hash_key->powers + (size_t)MOST_POWERS * AES_BLOCK;
    claes_aes_aesni.run[CLAES_OP_ENCRYPT](key, zeros, hash_key->h, 1, (struct claes_counter){0});
    vector highest = twisted(load_element(hash_key->h));
    vector lowest = highest;
    UNROLLED
    for (size_t known = 1; known < LANES; known *= 2) {
        lowest = interleave_lanes(reduce(products_of(lowest, highest)), lowest, known);
        highest = spread(first_lane(lowest));
    }
    store(end - sizeof(vector), lowest, false);
    UNROLLED
    for (size_t known = 1; known < GROUP; known *= 2) {
        vector next = highest;
        for (size_t i = 1; i <= known; i++) {
            next = reduce(products_of(load(end - i * sizeof(vector)), highest));
            store(end - (known + i) * sizeof(vector), next, false);
        }
        highest = spread(first_lane(next));
    }
}
