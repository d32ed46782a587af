#include "tools/seal/folder.h"

#include "seal/folder.h"
#include "tools/common/messages.h"
#include "tools/io/progress.h"
#include "tools/io/target.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

static volatile sig_atomic_t caught;

static void note_signal(int number)
{
    caught = number;
}

bool seal_folder_takes(const struct seal_options *options)
{
    if (options->has_range)
        claes_complain("%s is a folder, and -range is for a file", options->in);
    else if (options->action != SEAL_VERIFY && !io_is_named(options->out))
        claes_complain("%s is a folder, so name a folder for the result with -out", options->in);
    else
        return true;
    return false;
}

static bool show_progress(void *object, uint64_t done, uint64_t total)
{
    struct io_progress *bar = object;

    bar->total = total;
    if (total != 0)
        io_progress_add(bar, done - bar->done);
    return caught == 0;
}

/* A name stays on its line, and sends the terminal no command. */
static void print_entry(struct claes_folder_entry entry)
{
    printf("%15" PRIu64 "  ", entry.bytes);
    for (const unsigned char *at = (const unsigned char *)entry.name; *at != '\0'; at++) {
        if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0) /* UTF-8's further controls. */
            printf("\\xc2\\x%02x", *++at);
        else if (*at < ' ' || *at == 0x7f || *at == '\\')
            printf("\\x%02x", *at);
        else
            putchar(*at);
    }
    putchar('\n');
}

static enum claes_seal_status seal_tree(const struct seal_options *options,
                                        struct claes_sealer *sealer,
                                        const struct claes_secret *secret,
                                        const struct claes_folder_progress *progress,
                                        struct claes_seal_error *error)
{
    struct claes_folder_writer *writer;
    enum claes_seal_status status =
        claes_folder_writer_open(sealer, secret, options->out, &writer, error);

    if (status == CLAES_SEAL_OK)
        status = claes_folder_add_tree(writer, options->in, progress, error);
    if (status == CLAES_SEAL_OK)
        status = caught == 0 ? claes_folder_commit(writer, error) : CLAES_SEAL_CANCELLED;
    claes_folder_writer_close(writer);
    return status;
}

static enum claes_seal_status use_folder(const struct seal_options *options,
                                         struct claes_folder *folder,
                                         const struct claes_secret *new_secret,
                                         const struct claes_folder_progress *progress,
                                         struct claes_seal_error *error)
{
    if (options->action == SEAL_UNSEAL)
        return claes_folder_unseal(folder, options->out, progress, error);
    if (options->action == SEAL_VERIFY)
        return claes_folder_verify(folder, progress, error);
    return claes_folder_reseal(folder, new_secret, options->in_place ? NULL : options->out,
                               progress, error);
}

bool seal_folder(const struct seal_options *options, struct claes_sealer *sealer,
                 const struct claes_secret *secret, const struct claes_secret *new_secret)
{
    struct io_progress bar;
    const struct claes_folder_progress progress = {show_progress, &bar};
    struct claes_folder *folder = NULL;
    struct claes_seal_error error;
    enum claes_seal_status status;

    io_catch_fatal_signals(note_signal);
    io_progress_start(&bar, 0, -1, -1);
    if (options->action == SEAL_SEAL)
        status = seal_tree(options, sealer, secret, &progress, &error);
    else if ((status = claes_folder_open(sealer, secret, options->in, &folder, &error)) ==
             CLAES_SEAL_OK)
        status = use_folder(options, folder, new_secret, &progress, &error);
    if (status == CLAES_SEAL_CANCELLED) {
        signal(caught, SIG_DFL);
        raise(caught);
    }
    if (status == CLAES_SEAL_OK)
        io_progress_finish(&bar);
    else
        claes_complain("%s: %s", options->in, error.text);
    if (options->action == SEAL_VERIFY) /* The list may be long, and its reader may leave. */
        io_catch_fatal_signals(SIG_DFL);
    for (size_t i = 0; status == CLAES_SEAL_OK && options->action == SEAL_VERIFY &&
                       i < claes_folder_count(folder);
         i++) {
        if ((claes_folder_entry(folder, i).flags & CLAES_ENTRY_FOLDER) == 0)
            print_entry(claes_folder_entry(folder, i));
    }
    claes_folder_close(folder);
    return status == CLAES_SEAL_OK;
}
