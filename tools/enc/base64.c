#include "tools/enc/base64.h"

#include "engine_core/base/util.h"
#include "tools/common/messages.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <string.h>

enum { PIECE_BYTES = 48 << 10 };

struct decoder {
    struct io_filter filter; /* First, so that the two share an address. */
    EVP_ENCODE_CTX *context;
    bool padded; /* The '=' that ends the data has come. */
};

struct enc_base64_encoder {
    struct enc_output *output;
    EVP_ENCODE_CTX *context;
    bool one_line;
    uint8_t text[EVP_ENCODE_LENGTH(PIECE_BYTES)];
};

/* libcrypto keeps up to a line of data in its context, and frees it unwiped. Decoding a line
 * of zeros overwrites that. */
static void free_context(EVP_ENCODE_CTX *context)
{
    uint8_t digits[64];
    uint8_t ignored[EVP_ENCODE_LENGTH(sizeof digits)];
    int length = 0;

    if (context == NULL)
        return;
    memset(digits, 'A', sizeof digits);
    EVP_DecodeInit(context);
    (void)EVP_DecodeUpdate(context, ignored, &length, digits, sizeof digits);
    EVP_ENCODE_CTX_free(context);
}

static bool is_blank(const uint8_t *text, size_t bytes)
{
    while (bytes > 0 && isspace(text[bytes - 1]))
        bytes--;
    return bytes == 0;
}

static bool decode(struct io_filter *filter, size_t bytes, const char *name)
{
    struct decoder *decoder = (struct decoder *)filter;
    int length = 0;
    int result = -1;

    /* libcrypto would take a '-' for the end, and silently drop the rest. */
    if (bytes == 0)
        result = EVP_DecodeFinal(decoder->context, filter->ready, &length);
    else if (decoder->padded)
        result = is_blank(filter->raw, bytes) ? 0 : -1;
    else if (memchr(filter->raw, '-', bytes) == NULL)
        result =
            EVP_DecodeUpdate(decoder->context, filter->ready, &length, filter->raw, (int)bytes);

    if (result < 0 && bytes == 0)
        claes_complain("the base64 of %s is cut short", name);
    else if (result < 0)
        claes_complain("%s is not base64, or has other text around it. If it is binary, leave out "
                       "-a and -base64",
                       name);
    decoder->padded = result == 0;
    filter->ready_bytes = (size_t)length;
    return result >= 0;
}

struct io_filter *enc_base64_decoder_new(void)
{
    struct decoder *decoder = OPENSSL_zalloc(sizeof *decoder);

    if (decoder == NULL || (decoder->context = EVP_ENCODE_CTX_new()) == NULL) {
        claes_complain("out of memory");
        OPENSSL_free(decoder);
        return NULL;
    }
    EVP_DecodeInit(decoder->context);
    decoder->filter.convert = decode;
    return &decoder->filter;
}

void enc_base64_decoder_free(struct io_filter *decoder)
{
    if (decoder != NULL)
        free_context(((struct decoder *)decoder)->context);
    OPENSSL_clear_free(decoder, sizeof(struct decoder));
}

struct enc_base64_encoder *enc_base64_encoder_new(struct enc_output *output, bool one_line)
{
    struct enc_base64_encoder *encoder = OPENSSL_malloc(sizeof *encoder);

    if (encoder == NULL || (encoder->context = EVP_ENCODE_CTX_new()) == NULL) {
        claes_complain("out of memory");
        OPENSSL_free(encoder);
        return NULL;
    }
    EVP_EncodeInit(encoder->context);
    encoder->output = output;
    encoder->one_line = one_line;
    return encoder;
}

/* Returns the new length. Every line of `text` has its line end. */
static size_t join_lines(uint8_t *text, size_t bytes)
{
    size_t kept = 0;

    for (size_t at = 0; at < bytes;) {
        size_t line = (size_t)((uint8_t *)memchr(text + at, '\n', bytes - at) - (text + at));
        memmove(text + kept, text + at, line);
        kept += line;
        at += line + 1;
    }
    return kept;
}

static bool write_text(struct enc_base64_encoder *encoder, size_t bytes)
{
    return enc_output_write(encoder->output, encoder->text,
                            encoder->one_line ? join_lines(encoder->text, bytes) : bytes);
}

bool enc_base64_write(struct enc_base64_encoder *encoder, const uint8_t *data, size_t bytes)
{
    for (size_t done = 0; done < bytes; done += PIECE_BYTES) {
        int length = 0;

        if (!EVP_EncodeUpdate(encoder->context, encoder->text, &length, data + done,
                              (int)claes_min(bytes - done, PIECE_BYTES))) {
            claes_openssl_error("cannot encode base64");
            return false;
        }
        if (!write_text(encoder, (size_t)length))
            return false;
    }
    return true;
}

bool enc_base64_finish(struct enc_base64_encoder *encoder)
{
    int length = 0;

    EVP_EncodeFinal(encoder->context, encoder->text, &length);
    return write_text(encoder, (size_t)length);
}

void enc_base64_encoder_free(struct enc_base64_encoder *encoder)
{
    if (encoder != NULL)
        free_context(encoder->context);
    OPENSSL_clear_free(encoder, sizeof *encoder);
}
