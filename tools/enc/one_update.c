#include "tools/enc/one_update.h"

#include "tools/common/messages.h"

#include <openssl/err.h>
#include <openssl/evp.h>

enum {
    MOST_BYTES = 8192,   /* The largest update of OpenSSL 4's `openssl enc`. */
    MOST_BYTES_3 = 4096, /* That of OpenSSL 3.0's. */
    MOST_GROWTH = 16     /* What wrapping adds. */
};

static bool is_wrap(const EVP_CIPHER *cipher)
{
    return EVP_CIPHER_get_mode(cipher) == EVP_CIPH_WRAP_MODE;
}

bool enc_needs_one_update(const EVP_CIPHER *cipher)
{
    return is_wrap(cipher) || (EVP_CIPHER_get_flags(cipher) & EVP_CIPH_FLAG_CTS) != 0;
}

/* Returns the result's length, or -1. */
static int convert(const struct enc_job *job, const uint8_t *iv, uint8_t *out, const uint8_t *in,
                   size_t bytes)
{
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    int length = 0;
    bool ok =
        context != NULL &&
        EVP_CipherInit_ex2(context, job->cipher, job->keys.key, iv, !job->options->decrypt, NULL) &&
        EVP_CipherUpdate(context, out, &length, in, (int)bytes) && length > 0;

    EVP_CIPHER_CTX_free(context);
    ERR_clear_error();
    return ok ? length : -1;
}

/* Key wrap without -iv has the standard's IV in newer versions of `openssl enc`, and the password's
 * in older ones. Wrapping follows the libcrypto in use. Unwrapping checks the IV, so it can try
 * both. */
static int convert_with_any_iv(const struct enc_job *job, uint8_t *out, const uint8_t *in,
                               size_t bytes)
{
    const struct enc_options *options = job->options;

    if (!is_wrap(job->cipher) || options->iv != NULL)
        return convert(job, job->keys.iv, out, in, bytes);
    if (!enc_options_use_password(options))
        return convert(job, NULL, out, in, bytes);
    if (!options->decrypt)
        return convert(job, OpenSSL_version_num() >= 0x30200000 ? NULL : job->keys.iv, out, in,
                       bytes);

    int length = convert(job, NULL, out, in, bytes);
    return length >= 0 ? length : convert(job, job->keys.iv, out, in, bytes);
}

static void explain_failure(const struct enc_job *job, size_t bytes)
{
    const char *cipher = EVP_CIPHER_get0_name(job->cipher);
    const char *name = job->input.name;

    if (!is_wrap(job->cipher))
        claes_complain("%s needs at least one block, and %s has %zu bytes", cipher, name, bytes);
    else if (job->options->decrypt)
        claes_complain("bad decrypt: %s fails the check of %s. It is damaged, or the password, key "
                       "or IV is wrong%s",
                       name, cipher, enc_password_remark(&job->password));
    else
        claes_complain("%s cannot wrap the %zu bytes of %s: it needs two or more whole 8-byte "
                       "blocks. -id-aes256-wrap-pad takes any length",
                       cipher, bytes, name);
}

static bool run(struct enc_job *job, uint8_t *out, uint8_t *in)
{
    const char *cipher = EVP_CIPHER_get0_name(job->cipher);
    size_t most = MOST_BYTES + (job->options->decrypt ? MOST_GROWTH : 0);
    size_t bytes = 0;

    if (!io_input_read_header(&job->input, in, most + 1, &bytes))
        return false;
    if (bytes > most) {
        claes_complain("%s is larger than the %zu bytes that %s takes, as it cannot work in parts",
                       job->input.name, most, cipher);
        return false;
    }
    int length = bytes == 0 ? 0 : convert_with_any_iv(job, out, in, bytes);
    if (length < 0) {
        explain_failure(job, bytes);
        return false;
    }
    if (!job->options->decrypt && length > MOST_BYTES_3)
        claes_warn("`openssl enc` cannot open over %d bytes of %s in OpenSSL 3.0, or over %d in 4",
                   MOST_BYTES_3, cipher, MOST_BYTES);
    return enc_job_write(job, out, (size_t)length);
}

bool enc_one_update_run(struct enc_job *job)
{
    uint8_t in[MOST_BYTES + MOST_GROWTH + 1];
    uint8_t out[sizeof in + MOST_GROWTH];
    bool ok = run(job, out, in);

    OPENSSL_cleanse(in, sizeof in);
    OPENSSL_cleanse(out, sizeof out);
    return ok;
}
