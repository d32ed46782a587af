#!/usr/bin/env bash
# The sample configurations in the folder $1, and those that the build makes of them.
# shellcheck source=test/support/support.sh
source "$(dirname "$0")/../support/support.sh"
samples=$1
need_device
cd "$scratch"

bytes=$((16 << 20))
key=000102030405060708090a0b0c0d0e0f
cipher=(-aes-128-ctr -K "$key" -iv "$key")
head -c $bytes /dev/urandom >plain
openssl enc "${cipher[@]}" -in plain -out want
export CLAES_LOG=info

check() {
    OPENSSL_CONF=$1 openssl rand -out random 300000 2>log
    (($(counter host-bytes log) + $(counter device-bytes log) == 0)) ||
        fail "$1: the random generator used claes: $(cat log)"

    OPENSSL_CONF=$1 openssl enc -aes-128-cbc -pbkdf2 -pass pass:x -in random -out other 2>log ||
        fail "$1: the default provider's algorithms are gone: $(cat log)"

    OPENSSL_CONF=$1 openssl enc "${cipher[@]}" -in plain 2>log | cmp - want
    (($(counter host-bytes log) + $(counter device-bytes log) == bytes)) ||
        fail "$1: claes did not do the AES: $(cat log)"
    (($(counter device-errors log) == 0)) || fail "$1: $(cat log)"
}

check "$build/openssl.cnf"
# As shipped, the samples find the module by its name.
OPENSSL_MODULES=$build check "$samples/openssl.cnf"
sed 's/$/\r/' "$build/openssl.cnf" >"saved on windows.cnf"
check "$scratch/saved on windows.cnf"

CLAES_DEVICE=$CLAES_TEST_DEVICE OPENSSL_MODULES=$build check "$samples/gpu-ttable.cnf"
(($(counter device-bytes log) * 100 >= bytes * 99)) || fail "the device did too little: $(cat log)"
cat log

# At the default level a sound run says nothing.
CLAES_LOG='' OPENSSL_CONF=$build/openssl.cnf openssl enc "${cipher[@]}" -in plain 2>log | cmp - want
[[ ! -s log ]] || fail "a sound run wrote: $(cat log)"
