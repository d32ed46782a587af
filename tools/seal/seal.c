/* `claes seal` and `claes unseal`: libclaes between the input and the output of `claes enc`. */
#include "tools/common/messages.h"
#include "tools/io/output.h"
#include "tools/io/progress.h"
#include "tools/seal/options.h"

#include <errno.h>
#include <openssl/crypto.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

struct job {
    const struct seal_options *options;
    struct claes_sealer *sealer;
    uint8_t key[32];
    char *password;
    struct claes_secret secret;
    struct io_input input;
    struct io_output output;
    bool any_order;
    struct io_progress progress;
};

static bool is_same_file(const struct stat *one, const struct stat *other)
{
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

/* Refuses what would lose data: to write over the secret's file, to seal what is left of the input
 * once the key has been read from it, or to replace a whole sealed file by a part. */
static bool are_files_apart(const struct job *job)
{
    const struct seal_options *options = job->options;
    const struct stat *in = &job->input.status;
    bool keyed = options->key_file != NULL;
    bool named = options->out != NULL && strcmp(options->out, "-") != 0;
    const char *out_name = named ? options->out : "standard output";
    struct stat secret;
    struct stat out;
    bool from_file = keyed ? stat(options->key_file, &secret) == 0
                           : io_password_stat(&options->password, &secret);
    bool to_file = (named ? stat(options->out, &out) : fstat(STDOUT_FILENO, &out)) == 0 &&
                   S_ISREG(out.st_mode);

    if (from_file && to_file && is_same_file(&secret, &out))
        claes_complain("%s is the %s file; write the result to another", out_name,
                       keyed ? "key" : "password");
    else if (from_file && keyed && !S_ISCHR(secret.st_mode) && is_same_file(&secret, in))
        claes_complain("the key and the data cannot both come from %s; name the data with -in",
                       job->input.name);
    else if (options->has_range && to_file && is_same_file(in, &out))
        claes_complain("%s is also the input, and would lose all but the range; write to another "
                       "file",
                       out_name);
    else
        return true;
    return false;
}

static bool get_secret(struct job *job)
{
    const struct seal_options *options = job->options;
    struct claes_secret *secret = &job->secret;
    struct claes_seal_error error;

    secret->context = options->context;
    secret->context_bytes = options->context != NULL ? strlen(options->context) : 0;
    if (options->key_file != NULL) {
        secret->key = job->key;
        if (claes_read_key(options->key_file, job->key, &secret->key_bytes, &error) ==
            CLAES_SEAL_OK)
            return true;
        claes_complain("%s", error.text);
        return false;
    }
    job->password = io_password_get(&options->password, options->unseal ? "unsealing" : "sealing",
                                    !options->unseal);
    if (job->password == NULL)
        return false;
    secret->password = job->password;
    secret->password_bytes = strlen(job->password);
    if (secret->password_bytes == 0)
        claes_complain("the password is empty");
    return secret->password_bytes != 0;
}

/* The library's threads block SIGPIPE, which should end the command when its reader has gone. */
static bool write_in_order(struct io_output *output, const struct iovec *parts, size_t count)
{
    sigset_t broken_pipe;
    sigset_t before;

    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_UNBLOCK, &broken_pipe, &before);
    bool ok = io_output_write_parts(output, parts, count);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return ok;
}

static int write_parts(void *object, size_t buffer, uint64_t place, const struct iovec *parts,
                       size_t count)
{
    struct job *job = object;
    bool ok = job->any_order ? io_output_place(&job->output, parts, count, place)
                             : write_in_order(&job->output, parts, count);

    (void)buffer;
    return ok ? 0 : EIO; /* The output has told the real cause. */
}

static bool show_progress(void *object, uint64_t bytes)
{
    struct io_progress *progress = &((struct job *)object)->progress;

    io_progress_add(progress, bytes - progress->done);
    return true;
}

static bool convert(struct job *job)
{
    const struct seal_options *options = job->options;
    const struct claes_seal_range *range = options->has_range ? &options->range : NULL;
    struct io_progress *progress = &job->progress;
    struct claes_seal_error error;

    job->any_order = io_output_can_place(&job->output);
    const struct claes_seal_output out = {.fd = -1,
                                          .write = write_parts,
                                          .any_order = job->any_order,
                                          .progress = show_progress,
                                          .object = job};

    /* A sealed file's size stands in for its plaintext's, which is a thousandth less. */
    io_progress_start(progress, range != NULL ? range->bytes : io_input_remaining(&job->input),
                      job->input.fd, job->output.fd);
    if ((options->unseal
             ? claes_unseal_fd(job->sealer, &job->secret, job->input.fd, range, &out, &error)
             : claes_seal_fd(job->sealer, &job->secret, job->input.fd, &out, &error)) !=
        CLAES_SEAL_OK) {
        if (!job->output.failed)
            claes_complain("%s: %s", job->input.name, error.text);
        return false;
    }
    if (progress->total != 0)
        progress->total = progress->done;
    io_progress_finish(progress);
    return true;
}

static bool write_result(struct job *job)
{
    bool ok = io_output_open(&job->output, job->options->out, &job->input) && convert(job) &&
              io_output_commit(&job->output);

    io_output_close(&job->output);
    return ok;
}

static int run(bool unseal, int argc, char **argv)
{
    struct seal_options options;
    struct job job = {.options = &options};
    struct claes_seal_error error;

    if (!seal_options_parse(&options, unseal, argc, argv))
        return CLAES_EXIT_USAGE;
    if (options.help) {
        seal_print_help(unseal);
        return CLAES_EXIT_OK;
    }
    io_reserve_standard_streams();
    if (claes_sealer_new(&job.sealer, &error) != CLAES_SEAL_OK)
        return claes_complain("%s", error.text);

    bool ok = io_input_open(&job.input, options.in) && are_files_apart(&job) && get_secret(&job) &&
              write_result(&job);
    OPENSSL_cleanse(job.key, sizeof job.key);
    OPENSSL_clear_free(job.password, job.secret.password_bytes);
    io_input_close(&job.input);
    claes_sealer_free(job.sealer);
    return ok ? CLAES_EXIT_OK : CLAES_EXIT_FAILED;
}

int claes_seal_command(int argc, char **argv)
{
    return run(false, argc, argv);
}

int claes_unseal_command(int argc, char **argv)
{
    return run(true, argc, argv);
}
