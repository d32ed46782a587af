# shellcheck shell=bash
# What the application tests share. They run in $scratch, with claes preferred and counting.
# shellcheck source=test/support/support.sh
source "$(dirname "$0")/../support/support.sh"
cd "$scratch" || exit

export OPENSSL_CONF=$build/openssl.cnf CLAES_LOG=info CLAES_CIPHERS=all

# expect_work LOG COUNTER BYTES: the counter shows at least BYTES, and the device made no error.
expect_work() {
    (($(counter "$2" "$1") >= $3)) || fail "$2 is under $3: $(cat "$1")"
    (($(counter device-errors "$1") == 0)) || fail "the device failed: $(cat "$1")"
    grep '^claes: ' "$1"
}

# Runs a command that prints what the manual's examples print, on the host and then on the device.
check_example() {
    local bytes=$((32 << 20))
    head -c $bytes /dev/zero | OPENSSL_CONF=/dev/null openssl enc -aes-256-ctr -out want \
        -K "$(printf '01%062d' 0)" -iv "$(printf '02%030d' 0)"

    CLAES_DEVICE=none "$@" >got 2>log || fail "$*: $(cat log)"
    cmp got want
    expect_work log host-bytes $bytes

    need_device
    CLAES_DEVICE=$CLAES_TEST_DEVICE CLAES_ROUTE=device "$@" >got 2>log || fail "$*: $(cat log)"
    cmp got want
    expect_work log device-bytes $bytes
}

# await PID LOG PATTERN: succeeds once the process has logged the pattern, fails if it ends first.
await() {
    local tries
    for ((tries = 0; tries < 1200; tries++)); do
        grep -qs "$3" "$2" && return 0
        kill -0 "$1" 2>/dev/null || return 1
        sleep 0.05
    done
    fail "no '$3' after a minute: $(cat "$2")"
}

without_claes() {
    OPENSSL_CONF=/dev/null "$@"
}

# check_gcm COMMAND...: with `seal` or `open` as its last argument, it filters its input. What claes
# seals the default provider opens, and the reverse, and claes refuses a changed message.
check_gcm() {
    local bytes=1000003 counter=host-bytes
    [[ ${CLAES_ROUTE:-} != device ]] || counter=device-bytes
    head -c $bytes /dev/urandom >plain
    "$@" seal <plain >sealed 2>log || fail "$* seal: $(cat log)"
    expect_work log "$counter" $((bytes - 16))
    without_claes "$@" open <sealed | cmp - plain

    without_claes "$@" seal <plain >sealed
    "$@" open <sealed >opened 2>log || fail "$* open: $(cat log)"
    cmp opened plain
    expect_work log "$counter" $((bytes - 16))

    head -c 16 /dev/zero | dd of=sealed bs=1 seek=500000 conv=notrunc status=none
    ! "$@" open <sealed >opened 2>log || fail "$* opened a changed message"
}
