/* `claes enc`: files in the format of `openssl enc`, at the speed of the whole machine. */
#include "tools/common/format.h"
#include "tools/common/messages.h"
#include "tools/enc/catalog.h"
#include "tools/enc/one_update.h"
#include "tools/enc/pipeline.h"

#include <inttypes.h>
#include <openssl/rand.h>
#include <string.h>

/* The provider would refuse too, but only on reaching the limit. */
static bool fits_one_iv(const EVP_CIPHER *fetched, const struct io_input *input)
{
    const struct claes_cipher *cipher = claes_cipher_named(EVP_CIPHER_get0_name(fetched));
    uint64_t limit = cipher != NULL ? cipher->max_blocks * cipher->algorithm->block_bytes : 0;

    if (limit == 0 || io_input_remaining(input) <= limit)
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

static bool write_result(struct enc_job *job, unsigned cores)
{
    const struct enc_options *options = job->options;
    const struct enc_header *header = &job->keys.header;

    if (options->base64 && !options->decrypt &&
        (job->encoder = enc_base64_encoder_new(&job->output, options->one_line)) == NULL)
        return false;
    bool ok = (options->decrypt || enc_job_write(job, header->bytes, header->length)) &&
              (enc_needs_one_update(job->cipher) ? enc_one_update_run(job)
                                                 : enc_pipeline_run(job, cores)) &&
              (job->encoder == NULL || enc_base64_finish(job->encoder));
    enc_base64_encoder_free(job->encoder);
    return ok;
}

static bool are_files_apart(const struct enc_options *options)
{
    const struct io_secret_file file = io_password_file(&options->password);
    bool is_binary = options->cipher != NULL && !options->decrypt && !options->base64;

    return (options->seed_to == NULL || io_spares_secrets(options->seed_to, &file, 1)) &&
           ((options->cipher != NULL && options->only_print_keys) ||
            (io_spares_secrets(options->out, &file, 1) &&
             (!is_binary || io_spares_terminal(options->out, "name a file with -out, or add -a"))));
}

static bool get_password(struct enc_job *job, struct enc_catalog *catalog)
{
    const struct enc_options *options = job->options;

    if (options->cipher == NULL || !enc_options_use_password(options))
        return true;
    job->digest = enc_catalog_digest(catalog, options->digest ? options->digest : "sha256");
    return job->digest != NULL &&
           enc_password_get(&job->password, options, job->cipher, &job->input);
}

static bool make_keys(struct enc_job *job)
{
    const struct enc_options *options = job->options;

    if (options->cipher == NULL)
        return true;
    return enc_keys_make(&job->keys, options, job->password.text, job->digest, job->cipher,
                         &job->input) &&
           (!(options->print_keys || options->only_print_keys) ||
            enc_keys_print(&job->keys, options, job->cipher));
}

static bool convert(struct enc_job *job, unsigned cores)
{
    const struct enc_options *options = job->options;
    struct claes_seal_error error;

    if (options->cipher != NULL && options->only_print_keys)
        return make_keys(job);

    /* The target notices changes to the input from here on, so it comes before the header. */
    struct claes_target *target = io_target_open(options->out, job->input.fd, 0);
    job->output.target = target;
    bool ok = target != NULL && make_keys(job) && fits_one_iv(job->cipher, &job->input) &&
              write_result(job, cores) &&
              io_succeeded(claes_target_finish(target, job->input.bytes_read, &error), &error) &&
              io_target_commit(target);
    if (ok && claes_target_facts(target).replaces_input)
        show_lost_salt(options, &job->keys.header);
    if (ok && options->verbose)
        fprintf(stderr, "bytes read   : %8" PRIu64 "\nbytes written: %8" PRIu64 "\n",
                job->input.bytes_read, job->output.bytes_written);
    claes_target_close(target);
    return ok;
}

static bool run_job(const struct enc_options *options, struct enc_catalog *catalog,
                    const EVP_CIPHER *cipher)
{
    struct enc_job job = {.options = options, .cipher = cipher};
    bool ok = io_input_open(&job.input, options->in);

    if (ok && options->base64 && options->decrypt) {
        io_input_set_filter(&job.input, enc_base64_decoder_new());
        ok = job.input.filter != NULL;
    }
    ok = ok && get_password(&job, catalog) && convert(&job, enc_catalog_cores(catalog));
    io_password_wipe(&job.password);
    EVP_MD_free(job.digest);
    OPENSSL_cleanse(&job.keys, sizeof job.keys);
    enc_base64_decoder_free(job.input.filter);
    io_input_close(&job.input);
    return ok;
}

/* -rand and -writerand. */
static bool exchange_seeds(const struct enc_options *options)
{
    for (const char *rest = options->seed_from; rest != NULL;) {
        const char *end = strchrnul(rest, ':');
        char path[PATH_MAX + 1];

        snprintf(path, sizeof path, "%.*s", (int)(end - rest), rest);
        rest = *end == ':' ? end + 1 : NULL;
        if (RAND_load_file(path, -1) < 0) {
            claes_openssl_error("cannot read -rand %s", path);
            return false;
        }
    }
    if (options->seed_to != NULL && RAND_write_file(options->seed_to) < 0) {
        claes_openssl_error("cannot write -writerand %s", options->seed_to);
        return false;
    }
    return true;
}

static bool is_only_cipher(const struct enc_options *options, struct enc_catalog *catalog,
                           const EVP_CIPHER *cipher)
{
    if (options->second_cipher == NULL)
        return true;
    EVP_CIPHER *second = enc_catalog_cipher(catalog, options->second_cipher);
    bool same = second != NULL && EVP_CIPHER_is_a(second, EVP_CIPHER_get0_name(cipher));
    if (second != NULL && !same)
        claes_usage_error("give one cipher, not both %s and %s", EVP_CIPHER_get0_name(cipher),
                          EVP_CIPHER_get0_name(second));
    EVP_CIPHER_free(second);
    return same;
}

/* Returns the exit status. */
static int run(const struct enc_options *options, struct enc_catalog *catalog)
{
    if (options->list)
        return enc_catalog_list(catalog) ? CLAES_EXIT_OK : CLAES_EXIT_FAILED;

    /* OpenSSL's cipher NULL copies its input. */
    EVP_CIPHER *cipher = enc_catalog_cipher(catalog, options->cipher ? options->cipher : "NULL");
    int status = CLAES_EXIT_USAGE;

    if (cipher != NULL && is_only_cipher(options, catalog, cipher) &&
        enc_options_check(options, EVP_CIPHER_get0_name(cipher),
                          EVP_CIPHER_get_iv_length(cipher) > 0 &&
                              EVP_CIPHER_get_mode(cipher) != EVP_CIPH_WRAP_MODE))
        status =
            are_files_apart(options) && exchange_seeds(options) && run_job(options, catalog, cipher)
                ? CLAES_EXIT_OK
                : CLAES_EXIT_FAILED;
    EVP_CIPHER_free(cipher);
    return status;
}

int claes_enc_command(int argc, char **argv)
{
    struct enc_options options;
    struct enc_catalog catalog;

    if (!enc_options_parse(&options, argc, argv))
        return CLAES_EXIT_USAGE;
    if (options.help) {
        enc_print_help();
        return CLAES_EXIT_OK;
    }
    io_reserve_standard_streams();
    int status = enc_catalog_open(&catalog, &options) ? run(&options, &catalog) : CLAES_EXIT_FAILED;
    enc_catalog_close(&catalog);
    return status;
}
