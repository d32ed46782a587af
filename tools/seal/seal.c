/* `claes seal`, `unseal`, `reseal` and `verify`: libclaes, with secrets from flags or the terminal.
 */
#include "engine_core/base/util.h"
#include "tools/common/config.h"
#include "tools/common/messages.h"
#include "tools/io/progress.h"
#include "tools/io/target.h"
#include "tools/seal/folder.h"

#include <openssl/crypto.h>
#include <openssl/err.h>
#include <string.h>

/* `given` points into the other two, or into those of the secret that stays. */
struct secret {
    struct claes_secret given;
    uint8_t key[32];
    struct io_password password;
};

struct job {
    const struct seal_options *options;
    struct claes_sealer *sealer;
    struct secret secret, new_secret;
    bool is_folder;
    struct io_input input; /* For a folder, it is not open. */
    struct io_progress progress;
};

/* The command loads no configuration, so libclaes cannot see the policy by itself. */
static bool is_allowed(void)
{
    struct claes_config config;

    claes_config_read(&config, NULL);
    const char *fips = claes_config_policy(&config, config.init_section).fips;
    if (fips != NULL)
        claes_complain("%s asks for FIPS (%s), and sealed files are not FIPS-validated. Where the "
                       "policy allows an exception, run the command with OPENSSL_CONF=/dev/null",
                       config.path, fips);
    claes_config_free(&config);
    ERR_clear_error();
    return fips == NULL;
}

static bool are_files_apart(const struct job *job)
{
    const struct seal_options *options = job->options;
    const struct io_secret_file files[] = {
        io_key_file(options->secret.key_file),
        io_password_file(&options->secret.password),
        io_key_file(options->new_secret.key_file),
        io_password_file(&options->new_secret.password),
    };
    bool writes_file = options->action != SEAL_VERIFY && !job->is_folder;

    return (!writes_file || io_spares_secrets(options->out, files, CLAES_COUNT_OF(files))) &&
           io_keys_stand_alone(&job->input, files, CLAES_COUNT_OF(files)) &&
           (!writes_file || options->action == SEAL_UNSEAL ||
            io_spares_terminal(options->out, "name a file with -out, or use > or |"));
}

static void set_context(struct claes_secret *secret, const char *context)
{
    secret->context = context;
    secret->context_bytes = context != NULL ? strlen(context) : 0;
}

static bool get_secret(struct secret *secret, const struct seal_secret_flags *flags,
                       const char *purpose, bool seals)
{
    struct claes_secret *given = &secret->given;
    struct claes_seal_error error;

    set_context(given, flags->context);
    if (flags->key_file != NULL) {
        given->key = secret->key;
        return io_succeeded(claes_read_key(io_key_file(flags->key_file).path, secret->key,
                                           &given->key_bytes, &error),
                            &error);
    }
    if (!io_password_get(&secret->password, &flags->password, purpose, seals))
        return false;
    given->password = secret->password.text;
    given->password_bytes = strlen(secret->password.text);
    /* Nothing was ever sealed under the empty password. */
    return io_password_accept(&secret->password, seals || given->password_bytes == 0);
}

/* What is not given anew stays. With nothing new at all, the terminal asks for a password. */
static bool get_new_secret(struct job *job)
{
    const struct seal_secret_flags *flags = &job->options->new_secret;
    struct secret *secret = &job->new_secret;
    bool ok = false;

    if (flags->context != NULL && flags->key_file == NULL && flags->password.source == NULL) {
        secret->given = job->secret.given;
        ok = io_password_accept(&job->secret.password, true);
    } else {
        ok = get_secret(secret, flags, "new", true);
    }
    set_context(&secret->given,
                flags->context != NULL ? flags->context : job->options->secret.context);
    return ok;
}

static bool get_secrets(struct job *job)
{
    static const char *const purposes[] = {[SEAL_SEAL] = "sealing",
                                           [SEAL_UNSEAL] = "unsealing",
                                           [SEAL_RESEAL] = "old",
                                           [SEAL_VERIFY] = "unsealing"};
    enum seal_action action = job->options->action;

    return get_secret(&job->secret, &job->options->secret, purposes[action], action == SEAL_SEAL) &&
           (action != SEAL_RESEAL || get_new_secret(job));
}

static void wipe_secret(struct secret *secret)
{
    OPENSSL_cleanse(secret->key, sizeof secret->key);
    io_password_wipe(&secret->password);
}

static bool show_progress(void *object, uint64_t bytes)
{
    struct io_progress *progress = object;

    io_progress_add(progress, bytes - progress->done);
    return true;
}

static bool convert(struct job *job, struct claes_target *target)
{
    const struct seal_options *options = job->options;
    const struct claes_seal_range *range = options->has_range ? &options->range : NULL;
    const struct claes_secret *secret = &job->secret.given;
    struct io_progress *bar = &job->progress;
    const struct claes_seal_progress progress = {.progress = show_progress, .object = bar};
    struct claes_seal_error error;
    enum claes_seal_status status;

    /* A sealed file's size stands in for its plaintext's, which is a thousandth less. */
    io_progress_start(bar, range != NULL ? range->bytes : io_input_remaining(&job->input),
                      job->input.fd, claes_target_facts(target).fd);
    if (options->action == SEAL_SEAL)
        status = claes_seal_to(job->sealer, secret, target, &progress, &error);
    else if (options->action != SEAL_RESEAL)
        status = claes_unseal_to(job->sealer, secret, range, target, &progress, &error);
    else
        status =
            claes_reseal_to(job->sealer, secret, &job->new_secret.given, target, &progress, &error);

    if (claes_target_facts(target).failed)
        return io_succeeded(status, &error);
    if (status != CLAES_SEAL_OK) {
        claes_complain("%s: %s", job->input.name, error.text);
        return false;
    }
    if (bar->total != 0)
        bar->total = bar->done;
    io_progress_finish(bar);
    return true;
}

static bool write_result(struct job *job)
{
    const struct seal_options *options = job->options;
    /* A copy over another file could stop halfway. Over the input, renaming would leave the old
     * secret in force under the other hard links, so there the library's refusal stands. */
    bool renames = options->action == SEAL_RESEAL && !io_input_is_at(&job->input, options->out);
    struct claes_target *target =
        io_target_open(options->action == SEAL_VERIFY ? "/dev/null" : options->out, job->input.fd,
                       renames ? CLAES_TARGET_RENAME : 0);
    bool ok = target != NULL && convert(job, target) && io_target_commit(target);

    claes_target_close(target);
    return ok;
}

static bool open_input(struct job *job)
{
    const char *in = job->options->in;
    struct stat status;

    job->is_folder = io_is_named(in) && stat(in, &status) == 0 && S_ISDIR(status.st_mode);
    if (!job->is_folder)
        return io_input_open(&job->input, in);
    job->input = (struct io_input){.fd = -1, .name = in, .status = status};
    return seal_folder_takes(job->options);
}

static int run(enum seal_action action, int argc, char **argv)
{
    struct seal_options options;
    struct job job = {.options = &options};
    struct claes_seal_error error;
    int status;

    if (!seal_options_parse(&options, action, argc, argv, &status))
        return status;
    io_reserve_standard_streams();
    if (!is_allowed())
        return CLAES_EXIT_FAILED;
    if (claes_sealer_new(&job.sealer, &error) != CLAES_SEAL_OK)
        return claes_complain("%s", error.text);

    bool ok =
        open_input(&job) && are_files_apart(&job) && get_secrets(&job) &&
        (job.is_folder ? seal_folder(&options, job.sealer, &job.secret.given, &job.new_secret.given)
                       : write_result(&job));
    wipe_secret(&job.secret);
    wipe_secret(&job.new_secret);
    io_input_close(&job.input);
    claes_sealer_free(job.sealer);
    return ok ? CLAES_EXIT_OK : CLAES_EXIT_FAILED;
}

int claes_seal_command(int argc, char **argv)
{
    return run(SEAL_SEAL, argc, argv);
}

int claes_unseal_command(int argc, char **argv)
{
    return run(SEAL_UNSEAL, argc, argv);
}

int claes_reseal_command(int argc, char **argv)
{
    return run(SEAL_RESEAL, argc, argv);
}

int claes_verify_command(int argc, char **argv)
{
    return run(SEAL_VERIFY, argc, argv);
}
