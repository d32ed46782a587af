#include "tools/run/report.h"

#include "provider/usage_table.h"
#include "tools/common/format.h"
#include "tools/common/messages.h"
#include "tools/run/table_file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct totals {
    uint64_t calls, bytes, large_bytes, device_bytes;
    uint64_t busiest_bytes; /* The most that one process passed. */
    double seconds;
};

/* Rounded down, so that 100 means all. Padding can take the device's bytes past the input's. */
static unsigned percent(uint64_t part, uint64_t whole)
{
    if (part >= whole)
        return part > 0 ? 100 : 0;
    return (unsigned)(100 * (double)part / (double)whole);
}

/* The table's texts are any bytes that a program chose. None may steer the terminal or begin a
 * line. */
static void print_text(const char *text, size_t most)
{
    for (size_t i = 0; i < most && text[i] != '\0'; i++) {
        unsigned char byte = (unsigned char)text[i];
        if (byte >= ' ' && byte <= '~' && byte != '\\')
            fputc(byte, stderr);
        else
            fprintf(stderr, "\\x%02x", byte);
    }
}

static void print_cipher(const char *name, const struct claes_cipher_usage *usage,
                         struct totals *totals)
{
    uint64_t calls = usage->calls, bytes = usage->bytes;
    double seconds = (double)usage->nanoseconds * 1e-9;
    fprintf(stderr, "  %-12s %10" PRIu64 " %10s %10s %10s %10s %11s %5u%%\n", name, calls,
            claes_format_size(bytes).text, claes_format_size(~usage->smallest_complement).text,
            claes_format_size(bytes / calls).text, claes_format_size(usage->largest).text,
            claes_format_seconds(seconds).text, percent(usage->device_bytes, bytes));
    totals->calls += calls;
    totals->bytes += bytes;
    totals->large_bytes += usage->large_bytes;
    totals->device_bytes += usage->device_bytes;
    totals->seconds += seconds;
}

static bool made_calls(const struct claes_process_usage *process)
{
    for (size_t i = 0; i < CLAES_CIPHERS; i++) {
        if (process->ciphers[i].calls > 0)
            return true;
    }
    return false;
}

static void print_pins(const struct claes_process_usage *process)
{
    fprintf(stderr, "  direct bytes: %s; ", claes_format_size(process->direct_bytes).text);
    if (process->why_not_pinned[0] == '\0') {
        fputs("pins are kept on large buffers that come back, if the device gets them\n", stderr);
        return;
    }
    fputs("not pinned: ", stderr);
    print_text(process->why_not_pinned, sizeof process->why_not_pinned);
    fputc('\n', stderr);
}

static void print_process(const struct claes_process_usage *process, bool shared_row,
                          struct totals *totals)
{
    const struct totals before = *totals;
    if (shared_row) {
        fprintf(stderr, "Processes after the first %d, together\n", CLAES_USAGE_PROCESSES);
    } else {
        fprintf(stderr, "Process %" PRId64 ": ", process->id);
        print_text(process->name, sizeof process->name);
        fputc('\n', stderr);
    }
    fprintf(stderr, "  %-12s %10s %10s %10s %10s %10s %11s %6s\n", "cipher", "calls", "bytes",
            "smallest", "mean", "largest", "time", "device");
    for (size_t i = 0; i < CLAES_CIPHERS; i++) {
        if (process->ciphers[i].calls > 0)
            print_cipher(claes_ciphers[i].name, &process->ciphers[i], totals);
    }
    if (!shared_row && totals->bytes - before.bytes > totals->busiest_bytes)
        totals->busiest_bytes = totals->bytes - before.bytes;
    if (totals->large_bytes > before.large_bytes)
        print_pins(process);
}

static void print_other_ciphers(void)
{
    fputs("Other ciphers, such as ChaCha20 and CBC, go uncounted. If the data went through one, "
          "choose AES-GCM, where `claes run claes doctor` shows that claes serves it, or else "
          "AES-CTR with a MAC: for ssh and scp, -c aes128-gcm@openssh.com or -c aes128-ctr.\n",
          stderr);
}

static void print_advice(bool loaded, const struct totals *totals)
{
    /* About what the host does in large updates before `route = auto` starts a device. */
    const double seconds_to_start = 0.4;
    /* Less is no sign of a program's data: OpenSSH shields its keys with AES-CTR under any cipher.
     */
    const uint64_t least_job_bytes = 1 << 20;
    bool small_updates = totals->large_bytes <= totals->bytes / 2;
    if (!loaded) {
        fputs("The program used no cipher of claes's: no process loaded the provider, which needs "
              "OpenSSL 3 or later and an OPENSSL_CONF that the program keeps and reads.\n",
              stderr);
    } else if (totals->calls == 0) {
        fputs("The program used no cipher of claes's, although it loaded the provider. ", stderr);
        print_other_ciphers();
    } else if (totals->device_bytes > 0) {
        fprintf(stderr,
                "The device did %u%% of the bytes and the host the rest: time the program without "
                "--report, with and without claes, to see the gain.\n",
                percent(totals->device_bytes, totals->bytes));
    } else if (small_updates && totals->busiest_bytes < least_job_bytes) {
        fprintf(stderr, "claes's ciphers got only %s. ", claes_format_size(totals->bytes).text);
        print_other_ciphers();
    } else if (small_updates) {
        fprintf(stderr,
                "The updates are too small for a GPU or for more cores, with %u%% of the bytes in "
                "updates that reach offload_threshold: pass a few MiB at a time if the program "
                "can.\n",
                percent(totals->large_bytes, totals->bytes));
    } else if (totals->seconds < seconds_to_start) {
        fprintf(stderr,
                "The host did all the work in %s, which is less than a GPU takes to start, so only "
                "a longer job could gain from one.\n",
                claes_format_seconds(totals->seconds).text);
    } else {
        fputs("The updates are large, yet the host did all the work: `claes doctor` says whether "
              "there is a usable GPU, and `claes predict` whether it would be faster.\n",
              stderr);
    }
}

/* Works on a copy, since processes that outlive the program go on counting. */
static void print_report(const struct claes_table_file *file)
{
    static struct claes_usage_table table;
    struct totals totals = {0};
    if (pread(file->descriptor, &table, sizeof table, 0) != (ssize_t)sizeof table) {
        claes_warn("cannot read the report: %s", strerror(errno));
        return;
    }
    fputs("claes report\n", stderr);
    for (size_t i = 0; i <= CLAES_USAGE_PROCESSES; i++) {
        if (made_calls(&table.processes[i]))
            print_process(&table.processes[i], i == CLAES_USAGE_PROCESSES, &totals);
    }
    print_advice(table.loaded != 0, &totals);
}

int claes_run_with_report(claes_exec_fn *exec, char **argv)
{
    struct claes_table_file file;
    if (!claes_table_create(&file)) {
        int cause = errno;
        claes_table_withdraw(&file);
        claes_warn("cannot make the report's table, or its socket in /dev/shm: %s",
                   strerror(cause));
        return CLAES_EXIT_NOT_STARTED;
    }
    struct claes_child_end end = claes_run_child(exec, argv, &file);
    claes_table_withdraw(&file);
    if (end.started)
        print_report(&file);
    close(file.descriptor);
    return claes_end_like_child(end);
}
