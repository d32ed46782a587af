#include "tools/bench/api.h"

#ifndef CLAES_HAVE_GCRYPT

const struct bench_api *bench_gcrypt_api(const char **absence)
{
    *absence = "gcrypt.h was not found when claes was built";
    return NULL;
}

#else

#include <dlfcn.h>
#include <gcrypt.h>
#include <stdlib.h>
#include <string.h>

static struct {
    __typeof__(gcry_check_version) *check_version;
    __typeof__(gcry_cipher_open) *open;
    __typeof__(gcry_cipher_setkey) *setkey;
    __typeof__(gcry_cipher_setctr) *setctr;
    __typeof__(gcry_cipher_encrypt) *encrypt;
    __typeof__(gcry_cipher_decrypt) *decrypt;
    __typeof__(gcry_cipher_setiv) *setiv;
    __typeof__(gcry_cipher_authenticate) *authenticate;
    __typeof__(gcry_cipher_gettag) *gettag;
    __typeof__(gcry_cipher_checktag) *checktag;
    __typeof__(gcry_cipher_close) *close;
} gcrypt;

struct stream {
    gcry_cipher_hd_t handle;
    __typeof__(gcry_cipher_encrypt) *update;
    const struct bench_key *messages; /* NULL unless calls are whole messages or data units. */
};

static void stream_close(void *context)
{
    struct stream *stream = context;

    gcrypt.close(stream->handle);
    free(stream);
}

static void *stream_open(const EVP_CIPHER *fetched, const struct bench_key *key)
{
    static const int algorithms[] = {GCRY_CIPHER_AES128, GCRY_CIPHER_AES192, GCRY_CIPHER_AES256};
    static const int modes[CLAES_FAMILIES] = {[CLAES_ECB] = GCRY_CIPHER_MODE_ECB,
                                              [CLAES_CTR] = GCRY_CIPHER_MODE_CTR,
                                              [CLAES_GCM] = GCRY_CIPHER_MODE_GCM,
                                              [CLAES_XTS] = GCRY_CIPHER_MODE_XTS};
    const struct claes_cipher *cipher = key->cipher;
    bool ctr = cipher->family == CLAES_CTR;
    struct stream *stream = calloc(1, sizeof *stream);

    (void)fetched;
    if (stream == NULL)
        return NULL;
    stream->update = key->decrypt ? gcrypt.decrypt : gcrypt.encrypt;
    stream->messages = bench_whole_messages(cipher) || bench_data_units(cipher) ? key : NULL;
    if (gcrypt.open(&stream->handle, algorithms[(cipher->algorithm->key_bytes - 16) / 8],
                    modes[cipher->family], 0) == 0 &&
        gcrypt.setkey(stream->handle, key->key, claes_cipher_key_bytes(cipher)) == 0 &&
        (!ctr || gcrypt.setctr(stream->handle, key->iv, cipher->iv_bytes) == 0))
        return stream;
    stream_close(stream);
    return NULL;
}

static bool message(const struct stream *stream, const uint8_t *in, uint8_t *out, size_t bytes)
{
    const struct bench_key *key = stream->messages;
    const uint8_t *right = bench_tag(key, in);
    uint8_t tag[BENCH_TAG_BYTES];

    if (gcrypt.setiv(stream->handle, key->iv, key->cipher->iv_bytes) != 0 ||
        gcrypt.authenticate(stream->handle, key->aad, sizeof key->aad) != 0 ||
        stream->update(stream->handle, out, bytes, in, bytes) != 0)
        return false;
    if (key->decrypt)
        return gcrypt.checktag(stream->handle, right, sizeof tag) == 0;
    return gcrypt.gettag(stream->handle, tag, sizeof tag) == 0 &&
           memcmp(tag, right, sizeof tag) == 0;
}

static bool stream_repeat(void *context, const uint8_t *in, uint8_t *out, size_t bytes,
                          size_t calls)
{
    const struct stream stream = *(const struct stream *)context;

    for (; stream.messages != NULL && bench_data_units(stream.messages->cipher) && calls > 0;
         calls--) {
        if (gcrypt.setiv(stream.handle, stream.messages->iv, sizeof stream.messages->iv) != 0 ||
            stream.update(stream.handle, out, bytes, in, bytes) != 0)
            return false;
    }
    for (; stream.messages != NULL && calls > 0; calls--) {
        if (!message(&stream, in, out, bytes))
            return false;
    }
    for (; calls > 0; calls--) {
        if (stream.update(stream.handle, out, bytes, in, bytes) != 0)
            return false;
    }
    return true;
}

/* `function` is the address of a function pointer. */
static bool bind_symbol(void *library, const char *name, void *function)
{
    void *symbol = dlsym(library, name);

    memcpy(function, &symbol, sizeof symbol);
    return symbol != NULL;
}

const struct bench_api *bench_gcrypt_api(const char **absence)
{
    static const struct bench_api api = {stream_open, stream_repeat, stream_close};
    void *library = dlopen("libgcrypt.so.20", RTLD_NOW | RTLD_LOCAL);

    if (library != NULL && bind_symbol(library, "gcry_check_version", &gcrypt.check_version) &&
        bind_symbol(library, "gcry_cipher_open", &gcrypt.open) &&
        bind_symbol(library, "gcry_cipher_setkey", &gcrypt.setkey) &&
        bind_symbol(library, "gcry_cipher_setctr", &gcrypt.setctr) &&
        bind_symbol(library, "gcry_cipher_encrypt", &gcrypt.encrypt) &&
        bind_symbol(library, "gcry_cipher_decrypt", &gcrypt.decrypt) &&
        bind_symbol(library, "gcry_cipher_setiv", &gcrypt.setiv) &&
        bind_symbol(library, "gcry_cipher_authenticate", &gcrypt.authenticate) &&
        bind_symbol(library, "gcry_cipher_gettag", &gcrypt.gettag) &&
        bind_symbol(library, "gcry_cipher_checktag", &gcrypt.checktag) &&
        bind_symbol(library, "gcry_cipher_close", &gcrypt.close) &&
        gcrypt.check_version(NULL) != NULL)
        return &api;
    *absence = "libgcrypt.so.20 is not installed";
    return NULL;
}

#endif
