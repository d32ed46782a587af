#!/usr/bin/env bash
# Everyday work loads no OpenCL driver, even under settings that ask for the device.
# shellcheck source=test/apps/apps.sh
source "$(dirname "$0")/apps.sh"

export CLAES_ROUTE=device CLAES_DEVICE=cpu

# The dynamic linker lists every library that is asked for, found or not.
traced() {
    LD_DEBUG=files LD_DEBUG_OUTPUT=$scratch/trace openssl "$@"
}

expect_no_opencl() {
    grep -q 'claes\.so' trace.* || fail "$1 did not load claes"
    ! grep -q libOpenCL trace.* || fail "$1 loaded OpenCL"
    rm trace.*
}

check_handshake() {
    traced s_server -accept 127.0.0.1:0 -naccept 1 -www -key key.pem -cert cert.pem &>server.log &
    local server=$!
    await $server server.log '^ACCEPT ' || fail "s_server: $(cat server.log)"
    traced s_client "$1" -connect "$(sed -n 's/^ACCEPT //p' server.log)" -CAfile cert.pem \
        -verify_return_error -quiet <<<$'GET / HTTP/1.0\r\n\r' >page 2>log ||
        fail "s_client $1: $(cat log server.log)"
    wait $server
    rm server.log
    grep -q '^HTTP/1.0 200' page || fail "no page came over TLS: $(cat page)"
    expect_no_opencl "a handshake with $1"
}

check_everyday_work() {
    traced rand -out random 20000000 2>log
    (($(wc -c <random) == 20000000)) || fail "rand gave too few bytes"
    expect_no_opencl rand

    traced genpkey -algorithm RSA -pkeyopt rsa_keygen_bits:2048 -out rsa.pem 2>log
    traced pkey -in rsa.pem -check -noout &>log || fail "the RSA key is unsound: $(cat log)"
    traced req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=localhost \
        -keyout key.pem -out cert.pem 2>log || fail "req: $(cat log)"
    expect_no_opencl "key generation"

    check_handshake -tls1_2
    check_handshake -tls1_3
}

check_everyday_work

# Without the samples' `random` section, OpenSSL's generator may take its AES from claes.
grep -v '^random *=' "$OPENSSL_CONF" >generator.cnf
OPENSSL_CONF=$scratch/generator.cnf check_everyday_work

# The trace does show a load of OpenCL.
CLAES_DEVICE='no such device' traced enc -aes-128-ctr -pbkdf2 -pass pass:x -in random -out out 2>log
grep -q libOpenCL trace.* || fail "a long stream under route = device did not ask for OpenCL"
