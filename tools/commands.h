/* The subcommands of `claes`. Each gets its own name as argv[0] and returns the exit status. */
#ifndef CLAES_COMMANDS_H
#define CLAES_COMMANDS_H

enum { CLAES_EXIT_OK = 0, CLAES_EXIT_FAILED = 1, CLAES_EXIT_USAGE = 2 };

int claes_bench_command(int argc, char **argv);
int claes_config_command(int argc, char **argv);
int claes_devices_command(int argc, char **argv);
int claes_doctor_command(int argc, char **argv);
int claes_enc_command(int argc, char **argv);
int claes_keygen_command(int argc, char **argv);
int claes_predict_command(int argc, char **argv);
int claes_reseal_command(int argc, char **argv);
int claes_run_command(int argc, char **argv);
int claes_seal_command(int argc, char **argv);
int claes_unseal_command(int argc, char **argv);
int claes_verify_command(int argc, char **argv);

#endif
