#!/usr/bin/env bash
# TLS 1.2 and 1.3 between nginx and curl, with claes at one end and the default provider at the other.
# shellcheck source=test/apps/nginx.bash
source "$(dirname "$0")/nginx.bash"
# shellcheck source=test/apps/apps.sh
source "$(dirname "$0")/apps.sh"

need nginx curl
[[ -z $CLAES_TEST_PRELOAD ]] || skip "curl hangs as it starts if a sanitizer's runtime is preloaded"
[[ $(without_claes curl -V) == *' OpenSSL/'[3-9]* ]] || skip "this curl does not use OpenSSL 3 or later"
trap 'stop_nginx; rm -rf "$scratch"' EXIT
export CLAES_DEVICE=none

bytes=3000001
prepare_nginx
head -c $bytes /dev/urandom >www/file

for version in 1.2 1.3; do
    for bits in 128 256; do
        echo "TLS $version, AES-$bits-GCM"
        start_nginx
        download file $version $bits without_claes | cmp - www/file
        stop_nginx
        expect_work server.log host-bytes $bytes

        start_nginx without_claes
        download file $version $bits 2>log | cmp - www/file || fail "curl: $(cat log)"
        stop_nginx
        expect_work log host-bytes $bytes
    done
done
