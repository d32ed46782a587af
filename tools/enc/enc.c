/* `claes enc`: files in the format of `openssl enc`, at the speed of the whole machine. */
#include "tools/common/builtin.h"
#include "tools/common/format.h"
#include "tools/common/messages.h"
#include "tools/enc/keys.h"
#include "tools/enc/pipeline.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <unistd.h>

static bool start_cipher(EVP_CIPHER_CTX *context, const struct claes_builtin *claes,
                         const struct enc_options *options, struct enc_input *input,
                         struct enc_header *header)
{
    EVP_CIPHER *cipher = claes_builtin_fetch(claes, options->cipher);
    struct enc_keys keys = {0};
    bool ok = cipher != NULL && enc_keys_make(&keys, options, claes->libctx, cipher, input);

    if (ok && !EVP_CipherInit_ex2(context, cipher, keys.key, keys.iv, !options->decrypt, NULL)) {
        claes_openssl_error("cannot start %s", options->cipher->name);
        ok = false;
    }
    *header = keys.header;
    OPENSSL_cleanse(&keys, sizeof keys);
    EVP_CIPHER_free(cipher);
    return ok;
}

/* The provider would refuse too, but only on reaching the limit. */
static bool fits_one_iv(const struct claes_cipher *cipher, const struct enc_input *input)
{
    uint64_t limit = cipher->max_blocks * cipher->algorithm->block_bytes;

    if (limit == 0 || enc_input_remaining(input) <= limit)
        return true;
    claes_complain("%s is larger than the %s that %s allows for one IV; split it, or use AES",
                   input->name, claes_format_size(limit).text, cipher->name);
    return false;
}

/* A wrong password goes unnoticed without padding, and once in 256 times with it. Decrypting a file
 * over itself would then lose it for good, together with the salt; knowing the salt, the user can
 * undo that. */
static void show_lost_salt(const struct enc_options *options, const struct enc_header *header)
{
    char salt[2 * ENC_MAX_SALT + 1];

    if (options->decrypt && header->length != 0 &&
        OPENSSL_buf2hexstr_ex(salt, sizeof salt, NULL, header->bytes + ENC_MAGIC_BYTES,
                              header->length - ENC_MAGIC_BYTES, '\0'))
        claes_warn("a wrong password can go unnoticed. If the result is garbage, repeat the "
                   "command with -e -S %s in place of -d, then decrypt with that -S",
                   salt);
}

static bool convert(const struct claes_builtin *claes, const struct enc_options *options,
                    EVP_CIPHER_CTX *context, struct enc_input *input)
{
    struct enc_header header;
    struct enc_output output;

    if (!start_cipher(context, claes, options, input, &header) ||
        !fits_one_iv(options->cipher, input))
        return false;

    bool ok =
        enc_output_open(&output, options->out, input) &&
        (options->decrypt || enc_output_write(&output, header.bytes, header.length)) &&
        enc_pipeline_run(options, context, input, &output, claes_engine_threads(claes->engine)) &&
        enc_output_commit(&output);
    if (ok && output.replaces_input)
        show_lost_salt(options, &header);
    enc_output_close(&output);
    return ok;
}

/* A file that got the number of a closed standard stream would receive that stream's text. These
 * stand-ins are open the wrong way, so using one still fails. */
static void reserve_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0)
            (void)open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
    }
}

int claes_enc_command(int argc, char **argv)
{
    struct enc_options options;
    struct claes_builtin claes;
    struct enc_input input;

    if (!enc_options_parse(&options, argc, argv))
        return CLAES_EXIT_USAGE;
    if (options.help) {
        enc_print_help();
        return CLAES_EXIT_OK;
    }
    reserve_standard_streams();
    if (!claes_builtin_load(&claes, NULL, 0))
        return CLAES_EXIT_FAILED;

    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    bool ok = false;
    if (context == NULL) {
        claes_complain("out of memory");
    } else {
        ok = enc_input_open(&input, options.in) && convert(&claes, &options, context, &input);
        enc_input_close(&input);
    }
    EVP_CIPHER_CTX_free(context);
    claes_builtin_unload(&claes);
    return ok ? CLAES_EXIT_OK : CLAES_EXIT_FAILED;
}
