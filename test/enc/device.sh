#!/usr/bin/env bash
# `claes enc` with the device doing the work, on more chunks than there are buffers.
# shellcheck source=test/support/support.sh
source "$(dirname "$0")/../support/support.sh"
need_device
cd "$scratch"

size=$((25 * 1024 * 1024 + 5))
openssl rand -out plain "$size"

on_device() {
    CLAES_DEVICE=$CLAES_TEST_DEVICE CLAES_ROUTE=device CLAES_ON_DEVICE_ERROR=fail CLAES_LOG=info \
        taskset -c "$core" "$build/claes" enc "$@" 2>log || fail "$(cat log)"
    cat log
    (($(counter device-bytes log) >= size - 16)) || fail "the device did not do the work"
}

# One core means three buffers, so each is used again.
core=$(sed -n 's/^Cpus_allowed_list:\s*\([0-9]*\).*/\1/p' /proc/self/status)

on_device -aes-128-ctr -pbkdf2 -k secret -in plain -out sealed
openssl enc -aes-128-ctr -pbkdf2 -k secret -d -in sealed | cmp - plain

openssl enc -aes-128-ecb -pbkdf2 -k secret -in plain -out sealed
on_device -aes-128-ecb -pbkdf2 -k secret -d -in sealed -out opened
cmp opened plain
