/* GHASH at the includer's width; see vector.h. An element is held as its block with the bytes
 * reversed. Carry-less products of such numbers are those of RFC 8452's POLYVAL, whose reduction
 * takes two multiplications, and they agree with GHASH once one factor is `twisted`.
 *
 * `powers` holds H^GROUP_BLOCKS down to H, twisted, so a group of blocks needs one reduction.
 * `middles` holds sums_of_halves for each two vectors of them. */

enum { MOST_POWERS = 32 };
_Static_assert(sizeof((struct claes_hash_key *)0)->powers / AES_BLOCK >= MOST_POWERS + LANES - 1,
               "a vector that begins at H lies within the powers");

#define MODULUS UINT64_C(0xc200000000000000)

/* In each lane, a sum of products that is not yet reduced. */
struct products {
    vector low, middle, high;
};

/* Otherwise compilers gather the sums at the group's end, and keep the products, which reveal H, on
 * the stack until then. */
SPECIALIZED void settle(struct products *sum)
{
    SETTLE(sum->low);
    SETTLE(sum->middle);
    SETTLE(sum->high);
}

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

/* For Karatsuba's middle products. In each lane: the sum of `a`'s halves, then that of `b`'s. */
static inline vector sums_of_halves(vector a, vector b)
{
    return low_halves(a, b) ^ high_halves(a, b);
}

/* Under -Os it would be a call, around which GCC keeps a block of AES state on the stack. */
SPECIALIZED vector fold_half(vector value)
{
    return swap_halves(value) ^ CLMUL(value, halves(0, MODULUS), 0x00);
}

SPECIALIZED vector reduce(struct products sum)
{
    return sum.high ^ fold_half(sum.middle ^ fold_half(sum.low));
}

/* Where the powers begin for a run of at most a group, whose last block takes H. */
static inline const uint8_t *powers_for(const struct claes_hash_key *hash_key, size_t bytes)
{
    return (const uint8_t *)hash_key->powers +
           ((size_t)MOST_POWERS * AES_BLOCK - bytes) / AES_BLOCK * AES_BLOCK;
}

/* Gives the state after at most a group of bytes. A state is zero but for its first lane. */
SPECIALIZED vector hash_group(const struct claes_hash_key *hash_key, vector hash,
                              const uint8_t *data, size_t bytes)
{
    const uint8_t *powers = powers_for(reread(hash_key), bytes);
    struct products sum = products_of(big_endian(load_bytes(data, bytes)) ^ hash, load(powers));
    for (size_t at = sizeof(vector); at < bytes; at += sizeof(vector)) {
        add_products(&sum, big_endian(load_bytes(data + at, bytes - at)), load(powers + at));
        settle(&sum);
    }
    return widen(sum_of_lanes(reduce(sum)));
}

/* Gives the state after one more element. Only the first lanes count. */
SPECIALIZED vector hash_element(const struct claes_hash_key *hash_key, const uint8_t *hash,
                                vector element)
{
    vector h = widen(_mm_loadu_si128((const __m128i *)powers_for(hash_key, AES_BLOCK)));
    return reduce(products_of(load_element(hash) ^ element, h));
}

static void hash_data(const struct claes_hash_key *hash_key, uint8_t *hash, const uint8_t *data,
                      size_t bytes)
{
    if (bytes - 1 < AES_BLOCK) { /* As is most AAD. */
        store_element(hash,
                      hash_element(hash_key, hash, big_endian(widen(load_part(data, bytes)))));
        return;
    }
    vector state = load_element(hash);
    for (; bytes >= GROUP_BYTES; data += GROUP_BYTES, bytes -= GROUP_BYTES)
        state = hash_group(hash_key, state, data, GROUP_BYTES);
    if (bytes > 0)
        state = hash_group(hash_key, state, data, bytes);
    store_element(hash, state);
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
    hash_key->in_counter = false;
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
    UNROLLED
    for (size_t at = 0; at < GROUP_BYTES; at += 2 * sizeof(vector)) {
        const uint8_t *pair = end - GROUP_BYTES + at;
        store((uint8_t *)hash_key->middles + at / 2,
              sums_of_halves(load(pair), load(pair + sizeof(vector))), false);
    }
}
