#!/usr/bin/env bash
# `openssl enc -magma-ctr` opens gostprov's files with claes, and claes's files with gostprov.
# shellcheck source=test/support/support.sh
source "$(dirname "$0")/../support/support.sh"
cd "$scratch"

gost=(-provider gostprov -provider default)
claes=(-provider-path "$build" -provider claes)
"$CLAES_TEST_OPENSSL" list -providers "${gost[@]}" &>log ||
    skip "this OpenSSL has no gostprov (Debian: libengine-gost-openssl)"
need_device
export CLAES_LOG=info

crosses() {
    local bytes=$1 worker=$2
    shift 2
    head -c "$bytes" /dev/urandom >plain
    openssl enc "${claes[@]}" -magma-ctr "$@" -in plain -out ours 2>log || fail "$(cat log)"
    (($(counter "$worker" log) * 2 >= bytes)) || fail "too few $worker: $(cat log)"
    "$CLAES_TEST_OPENSSL" enc -d "${gost[@]}" -magma-ctr "$@" -in ours | cmp - plain

    "$CLAES_TEST_OPENSSL" enc "${gost[@]}" -magma-ctr "$@" -in plain -out theirs
    openssl enc -d "${claes[@]}" -magma-ctr "$@" -in theirs 2>log | cmp - plain
    (($(counter "$worker" log) * 2 >= bytes)) || fail "too few $worker: $(cat log)"
}

for bytes in 1 8 9 100003; do
    crosses $bytes host-bytes -pbkdf2 -iter 10 -pass pass:x
done
CLAES_DEVICE=$CLAES_TEST_DEVICE CLAES_ROUTE=device crosses 1000003 device-bytes -iv 12345678 \
    -K ffeeddccbbaa99887766554433221100f0f1f2f3f4f5f6f7f8f9fafbfcfdfeff
