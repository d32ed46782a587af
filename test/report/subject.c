/* A program to report on. Each argument is a step:
 *
 *   update:CIPHER:BYTES:CALLS    EVP_EncryptUpdate, on a context that is never freed
 *   cipher:CIPHER:BYTES:CALLS    the same through EVP_Cipher
 *   message:CIPHER:BYTES:CALLS   the first, between AAD and an EVP_Cipher that makes the tag
 *   threads:CIPHER:BYTES:CALLS   the first, in each of four threads
 *   fork:CHILDREN                each child in turn takes the next step and ends by _exit
 *   exec:NAME                    takes the other steps as a new program of that name
 *   id, user:UID, _exit:STATUS, signal:NUMBER */
#include "test/support/support.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static bool is(const char *step, const char *verb)
{
    return strncmp(step, verb, strlen(verb)) == 0;
}

static int number_in(const char *step)
{
    return (int)strtol(strrchr(step, ':') + 1, NULL, 10);
}

static void *encrypt_as_told(void *argument)
{
    static EVP_CIPHER_CTX *volatile kept[16]; /* So that LeakSanitizer finds them in use. */
    static _Atomic size_t count;
    static const uint8_t key[32] = {1}, iv[16];
    const char *step = argument;
    char name[32];
    CHECK(sscanf(step, "%*[^:]:%31[^:]", name) == 1);
    int bytes = (int)strtol(strchr(strchr(step, ':') + 1, ':') + 1, NULL, 10);
    uint8_t *data = calloc((size_t)bytes + 16, 1);
    EVP_CIPHER *cipher = EVP_CIPHER_fetch(NULL, name, NULL);
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    kept[count++ % COUNT(kept)] = context;
    CHECK(data != NULL && cipher != NULL && EVP_EncryptInit_ex2(context, cipher, key, iv, NULL));
    int length;
    CHECK(!is(step, "message:") || EVP_EncryptUpdate(context, NULL, &length, iv, 13));
    for (int calls = number_in(step); calls > 0; calls--)
        CHECK((is(step, "cipher:") ? EVP_Cipher(context, data, data, (unsigned)bytes)
                                   : EVP_EncryptUpdate(context, data, &length, data, bytes)) > 0);
    CHECK(!is(step, "message:") || EVP_Cipher(context, data, NULL, 0) >= 0);
    EVP_CIPHER_free(cipher);
    free(data);
    return NULL;
}

static void take(char *step)
{
    if (is(step, "id")) {
        dprintf(STDOUT_FILENO, "%d\n", (int)getpid());
    } else if (is(step, "user:")) {
        CHECK(setgid((gid_t)number_in(step)) == 0 && setuid((uid_t)number_in(step)) == 0);
    } else if (is(step, "_exit:")) {
        _exit(number_in(step));
    } else if (is(step, "signal:")) {
        raise(number_in(step));
    } else if (is(step, "threads:")) {
        pthread_t threads[4];
        for (size_t i = 0; i < COUNT(threads); i++)
            CHECK(pthread_create(&threads[i], NULL, encrypt_as_told, step) == 0);
        for (size_t i = 0; i < COUNT(threads); i++)
            pthread_join(threads[i], NULL);
    } else {
        encrypt_as_told(step);
    }
}

static void take_in_child(char *step)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        take("id");
        take(step);
        _exit(0);
    }
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (is(argv[i], "exec:")) {
            argv[i] += strlen("exec:");
            execv("/proc/self/exe", argv + i);
            FAIL("exec");
        } else if (is(argv[i], "fork:")) {
            for (int children = number_in(argv[i++]); children > 0; children--)
                take_in_child(argv[i]);
        } else {
            take(argv[i]);
        }
    }
    return 0;
}
