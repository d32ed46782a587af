/* A QUIC client and server on loopback, one with claes and one without, echo a stream. */
#include "test/support/support.h"

#include <openssl/ssl.h>

#if !OPENSSL_VERSION_PREREQ(3, 5)
int main(void)
{
    test_skip("OpenSSL has a QUIC server from 3.5");
}
#else
#include <arpa/inet.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define BYTES (300 * KIB)

static const unsigned char protocol[] = {4, 'e', 'c', 'h', 'o'};
static SSL *client, *listener;
static time_t deadline;

static int choose_protocol(SSL *ssl, const unsigned char **out, unsigned char *out_bytes,
                           const unsigned char *offered, unsigned offered_bytes, void *unused)
{
    (void)ssl, (void)offered, (void)offered_bytes, (void)unused;
    *out = protocol + 1;
    *out_bytes = protocol[0];
    return SSL_TLSEXT_ERR_OK;
}

static void add_certificate(SSL_CTX *context, OSSL_LIB_CTX *library)
{
    EVP_PKEY *key = EVP_PKEY_Q_keygen(library, NULL, "ED25519");
    X509 *certificate = X509_new_ex(library, NULL);
    CHECK(key != NULL && certificate != NULL && X509_set_pubkey(certificate, key));
    CHECK(X509_gmtime_adj(X509_getm_notBefore(certificate), 0) != NULL);
    CHECK(X509_gmtime_adj(X509_getm_notAfter(certificate), 3600) != NULL);
    CHECK(X509_sign(certificate, key, NULL) > 0);
    CHECK(SSL_CTX_use_certificate(context, certificate) && SSL_CTX_use_PrivateKey(context, key));
    X509_free(certificate);
    EVP_PKEY_free(key);
}

static int bound_socket(struct sockaddr_in *address)
{
    socklen_t size = sizeof *address;
    int end = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    CHECK(end >= 0 && bind(end, (struct sockaddr *)address, size) == 0);
    CHECK(getsockname(end, (struct sockaddr *)address, &size) == 0);
    return end;
}

static void let_both_work(void)
{
    CHECK(SSL_handle_events(client) && SSL_handle_events(listener) && time(NULL) < deadline);
}

static void pass(SSL *from, SSL *to, const uint8_t *data)
{
    uint8_t *got = test_alloc(BYTES);
    for (size_t sent = 0, received = 0, count; received < BYTES; let_both_work()) {
        if (sent < BYTES && SSL_write_ex(from, data + sent, BYTES - sent, &count))
            sent += count;
        if (SSL_read_ex(to, got + received, BYTES - received, &count))
            received += count;
    }
    CHECK_BYTES(got, data, BYTES);
    free(got);
}

static void echo(OSSL_LIB_CTX *client_library, OSSL_LIB_CTX *server_library, const char *suite)
{
    static uint8_t data[BYTES];
    struct sockaddr_in address;
    int near = bound_socket(&address), far = bound_socket(&address);
    SSL_CTX *calling = SSL_CTX_new_ex(client_library, NULL, OSSL_QUIC_client_method());
    SSL_CTX *serving = SSL_CTX_new_ex(server_library, NULL, OSSL_QUIC_server_method());
    SSL *server = NULL;

    CHECK(calling != NULL && serving != NULL && SSL_CTX_set_ciphersuites(calling, suite));
    add_certificate(serving, server_library);
    SSL_CTX_set_alpn_select_cb(serving, choose_protocol, NULL);
    listener = SSL_new_listener(serving, 0);
    CHECK(listener != NULL && SSL_set_fd(listener, far) && SSL_set_blocking_mode(listener, 0));
    CHECK(SSL_listen(listener));
    client = SSL_new(calling);
    CHECK(connect(near, (struct sockaddr *)&address, sizeof address) == 0);
    CHECK(client != NULL && SSL_set_fd(client, near) && SSL_set_blocking_mode(client, 0));
    CHECK(SSL_set_alpn_protos(client, protocol, sizeof protocol) == 0);

    for (deadline = time(NULL) + 60; SSL_connect(client) != 1 || server == NULL; let_both_work())
        if (server == NULL)
            server = SSL_accept_connection(listener, SSL_ACCEPT_CONNECTION_NO_BLOCK);
    SSL_set_mode(client, SSL_MODE_ENABLE_PARTIAL_WRITE);
    SSL_set_mode(server, SSL_MODE_ENABLE_PARTIAL_WRITE);
    test_random_fill(&(struct test_random){1}, data, BYTES);
    pass(client, server, data);
    pass(server, client, data);

    SSL_free(client);
    SSL_free(server);
    SSL_free(listener);
    SSL_CTX_free(calling);
    SSL_CTX_free(serving);
    CHECK(close(near) == 0 && close(far) == 0);
}

int main(void)
{
    struct test_claes claes = test_load("ciphers = all\ndevice = none");
    OSSL_PROVIDER *others = OSSL_PROVIDER_load(claes.library, "default");

    CHECK(others != NULL && EVP_set_default_properties(claes.library, "?provider=claes"));
    for (int i = 0; i < 4; i++) {
        const char *suite = i < 2 ? "TLS_AES_128_GCM_SHA256" : "TLS_AES_256_GCM_SHA384";
        OSSL_LIB_CTX *libraries[2] = {claes.library, test_default_library()};
        uint64_t before = test_counters(&claes).host_bytes;
        test_note("%s, claes in the %s", suite, i % 2 == 0 ? "client" : "server");
        echo(libraries[i % 2], libraries[1 - i % 2], suite);
        CHECK(test_counters(&claes).host_bytes - before >= 2 * BYTES);
    }
    CHECK(OSSL_PROVIDER_unload(others));
    test_unload(&claes);
    return 0;
}
#endif
