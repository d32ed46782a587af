#include "test/seal/span_model.h"

#include "seal/spans.h"

#include <string.h>

enum { MOST_SPANS = 5, BUFFERS = 2, JUNK = 0xee, MARGIN = 16 };

struct recipe {
    const uint8_t *next, *end;
};

static uint8_t take_byte(struct recipe *recipe)
{
    return recipe->next < recipe->end ? *recipe->next++ : 0;
}

/* Mostly small or near a chunk's size, and now and then near a power of two of any size. */
static uint64_t take_number(struct recipe *recipe)
{
    uint64_t kind = take_byte(recipe), high = take_byte(recipe), low = take_byte(recipe);
    if (kind < 100)
        return 1 + low % 16;
    if (kind < 150)
        return high % 8 << 8 | low;
    if (kind < 200)
        return (1 + high % 3) * CHUNK + low % 5 - 2;
    if (kind < 248)
        return high << 8 | low;
    return kind < 250 ? 0 : (UINT64_C(2) << (63 - high % 4 * (high / 4 % 16))) + low % 5 - 2;
}

struct trial {
    struct claes_span spans[MOST_SPANS];
    size_t count;
};

static struct claes_spans list_of(const struct trial *trial)
{
    return (struct claes_spans){trial->spans, trial->spans + trial->count};
}

/* a + b * c, or UINT64_MAX if that is more. */
static uint64_t capped(uint64_t a, uint64_t b, uint64_t c)
{
    return c != 0 && b > (UINT64_MAX - a) / c ? UINT64_MAX : a + b * c;
}

/* Offsets may wrap, and so go backwards. Places do not, as two threads would write one byte. */
static struct trial take_spans(struct recipe *recipe)
{
    struct trial trial = {.count = 1 + take_byte(recipe) % MOST_SPANS};
    uint64_t reached = 0, filled[BUFFERS + 1] = {0};
    for (struct claes_span *span = trial.spans; span < trial.spans + trial.count; span++) {
        uint8_t buffer = take_byte(recipe), rows = take_byte(recipe);
        span->buffer = buffer == 255 ? BUFFERS : buffer % BUFFERS;
        span->offset = reached + take_number(recipe) - 1;
        span->bytes = take_number(recipe);
        span->stride = span->bytes + take_number(recipe);
        span->rows = rows < 192 ? 1U + rows % 4 : take_number(recipe);
        span->place = capped(filled[span->buffer], 1, take_number(recipe) - 1);
        filled[span->buffer] = span->place + span->rows * span->bytes;
        reached = claes_span_end(span);
    }
    return trial;
}

static bool are_valid(const struct trial *trial)
{
    uint64_t reached = 0;
    for (const struct claes_span *span = trial->spans; span < trial->spans + trial->count; span++) {
        if (span->bytes == 0 || span->rows == 0 || span->buffer >= BUFFERS ||
            span->offset < reached || (span->rows > 1 && span->stride <= span->bytes))
            return false;
        reached = capped(capped(span->offset, 1, span->bytes), span->rows - 1, span->stride);
        if (reached > INT64_MAX || capped(span->place, span->rows, span->bytes) > INT64_MAX)
            return false;
    }
    return true;
}

struct buffers {
    void *of[BUFFERS];
    size_t bytes;
};

static struct buffers new_buffers(size_t bytes)
{
    struct buffers buffers = {.bytes = bytes};
    for (size_t i = 0; i < BUFFERS; i++)
        buffers.of[i] = memset(test_alloc(bytes), JUNK, bytes);
    return buffers;
}

static void expect_same_and_free(struct buffers got, struct buffers want)
{
    for (size_t i = 0; i < BUFFERS; i++) {
        CHECK_BYTES(got.of[i], want.of[i], want.bytes);
        free(got.of[i]);
        free(want.of[i]);
    }
}

/* With no text, the rows get zeros. */
static void copy_rows(const struct claes_span *span, const uint8_t *text, struct buffers *out)
{
    uint8_t *place = (uint8_t *)out->of[span->buffer] + span->place;
    for (uint64_t row = 0; row < span->rows; row++, place += span->bytes) {
        if (text != NULL)
            memcpy(place, text + span->offset + row * span->stride, (size_t)span->bytes);
        else
            memset(place, 0, (size_t)span->bytes);
    }
}

static struct buffers model(const struct trial *trial, const uint8_t *text, size_t room)
{
    struct buffers buffers = new_buffers(room);
    for (size_t i = 0; i < trial->count; i++)
        copy_rows(&trial->spans[i], text, &buffers);
    return buffers;
}

static bool touch_chunk(const struct trial *trial, uint64_t chunk)
{
    for (const struct claes_span *span = trial->spans; span < trial->spans + trial->count; span++) {
        for (uint64_t row = 0, at = span->offset; row < span->rows; row++, at += span->stride) {
            if (at / CHUNK <= chunk && chunk <= (at + span->bytes - 1) / CHUNK)
                return true;
        }
    }
    return false;
}

/* The parts of consecutive ranges of `step` bytes stay in their ranges, and are the whole. */
static void check_cutting(const struct trial *trial, const struct sample *sample, size_t room,
                          uint64_t step)
{
    struct buffers got = new_buffers(room);
    uint64_t left = 0;
    for (size_t i = 0; i < trial->count; i++)
        left += trial->spans[i].rows * trial->spans[i].bytes;
    for (uint64_t at = 0; at < sample->plain_bytes; at += step) {
        struct claes_cutter cutter = claes_cutter_of(list_of(trial), at, step);
        uint64_t reached = 0;
        for (struct claes_span part; claes_cutter_next(&cutter, &part);) {
            CHECK(part.bytes > 0 && part.rows > 0 && part.offset >= reached);
            reached = claes_span_end(&part);
            CHECK(reached <= step);
            copy_rows(&part, sample->plain + at, &got);
            left -= part.rows * part.bytes;
        }
    }
    CHECK_EQUAL(left, 0);
    expect_same_and_free(got, model(trial, sample->plain, room));
}

/* What the buffers need, with a margin that must stay as it is. */
static uint64_t room_for(const struct trial *trial)
{
    uint64_t room = 0;
    for (const struct claes_span *span = trial->spans; span < trial->spans + trial->count; span++) {
        if (room < span->place + span->rows * span->bytes)
            room = span->place + span->rows * span->bytes;
    }
    return room + MARGIN;
}

static enum span_outcome check_scatter(const struct trial *trial, struct claes_sealer *sealer,
                                       struct sample *sample, size_t room, struct recipe *recipe)
{
    /* One chunk in addition, which stands for no damage. */
    size_t chunk = take_byte(recipe) % (sample->plain_bytes / CHUNK + 2);
    size_t at = HEADER + chunk * SEALED_CHUNK, within = (size_t)take_number(recipe) % SEALED_CHUNK;
    bool damages = at < sample->sealed_bytes;
    bool fits = claes_span_end(&trial->spans[trial->count - 1]) <= sample->plain_bytes;
    bool refused = !fits || (damages && touch_chunk(trial, chunk));
    uint8_t *victim = sample->sealed + (damages ? at + within % (sample->sealed_bytes - at) : 0);
    struct buffers got = new_buffers(room);
    struct claes_sealed *file;

    EXPECT(claes_sealed_open_memory(sealer, &rig_key_128, sample->sealed, sample->sealed_bytes,
                                    &file, &rig_error),
           OK);
    *victim ^= damages;
    enum claes_seal_status status =
        claes_spans_scatter(file, list_of(trial), got.of, NULL, &rig_error);
    *victim ^= damages;
    claes_sealed_close(file);

    expect_same_and_free(got, model(trial, refused ? NULL : sample->plain, room));
    if (!fits) {
        EXPECT(status, RANGE);
        return SPANS_PAST_END;
    }
    if (refused) {
        EXPECT(status, DAMAGED);
        CHECK_EQUAL(rig_error.offset, at);
        return SPANS_DAMAGED;
    }
    EXPECT(status, OK);
    bool amid = damages && trial->spans[0].offset / CHUNK < chunk &&
                chunk < claes_span_end(&trial->spans[trial->count - 1]) / CHUNK;
    return amid ? SPANS_READ_PAST_DAMAGE : SPANS_READ;
}

enum span_outcome check_spans(struct claes_sealer *sealer, struct sample *sample,
                              const uint8_t *recipe, size_t bytes)
{
    struct recipe rest = {recipe, recipe + bytes};
    struct trial trial = take_spans(&rest);
    bool valid = are_valid(&trial);

    CHECK_EQUAL(claes_spans_check(list_of(&trial), BUFFERS, &rig_error),
                valid ? CLAES_SEAL_OK : CLAES_SEAL_INVALID);
    if (!valid)
        return SPANS_INVALID;
    uint64_t room = room_for(&trial);
    if (room > 2 * sample->plain_bytes)
        return SPANS_PAST_END;
    if (claes_span_end(&trial.spans[trial.count - 1]) <= sample->plain_bytes)
        check_cutting(&trial, sample, (size_t)room, 100 + take_number(&rest) % sample->plain_bytes);
    return check_scatter(&trial, sealer, sample, (size_t)room, &rest);
}
