/* The table and the CSV. Each call does nothing where its stream is not wanted. */
#ifndef CLAES_BENCH_REPORT_H
#define CLAES_BENCH_REPORT_H

#include "tools/bench/bench.h"
#include "tools/common/format.h"

/* The reason for a skip where the run has no device. */
extern const char bench_no_gpu[];

/* The table's header: CPU, devices, OpenSSL and the settings that are not at their defaults. */
void bench_report_machine(const struct bench *bench);

/* A line of the table, or of standard error where CSV has taken the table's place. */
__attribute__((format(printf, 2, 3))) void bench_note(const struct bench *bench, const char *format,
                                                      ...);

/* "AES-128-CTR, decrypting, in place". */
struct bench_title {
    char text[64];
};
struct bench_title bench_title(const struct claes_cipher *cipher,
                               const struct bench_options *options);

/* Speed-ups are over `baseline`, which may be NULL. */
void bench_table_head(const struct bench *bench);
void bench_table_rows(const struct bench *bench, const struct bench_work *work,
                      const struct bench_trial *trials, size_t count,
                      const struct bench_trial *baseline);
void bench_csv_head(const struct bench *bench);
void bench_csv_rows(const struct bench *bench, const struct bench_work *work,
                    const struct bench_trial *trials, size_t count,
                    const struct bench_trial *baseline);

/* `value` with so many decimals and then `unit`, or "-" for NAN. */
struct claes_text bench_fixed(double value, int decimals, const char *unit);

/* The same with three significant digits, or more before the point. */
struct claes_text bench_figure(double value, const char *unit);

/* The last three columns of both tables: threads, CPU s/GB and the device's share. */
void bench_table_costs(FILE *table, const struct bench_result *result);

/* One CSV field and the comma after it. Text is quoted, and defused if a spreadsheet would take it
 * for a formula. NAN is an empty field. */
void bench_csv_text(FILE *csv, const char *text);
void bench_csv_number(FILE *csv, double value);

/* Ends a CSV line with the fields that BENCH_CSV_TAIL names. */
#define BENCH_CSV_TAIL "threads,cpu_s_per_gb,device_share,device,cpu,openssl\n"
void bench_csv_tail(const struct bench *bench, const struct bench_result *result,
                    const struct claes_device_info *device);

#endif
