# shellcheck shell=bash
# What the script tests share. Source it from bash. It makes the folder $scratch, which goes at exit.
set -euo pipefail

build=${CLAES_TEST_BUILD:?run this test through ctest}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

skip() {
    echo "SKIPPED: $*"
    exit 77
}

# Skips the test unless every named program is installed.
need() {
    local program
    for program; do
        command -v "$program" >/dev/null || skip "$program is not installed"
    done
}

# Exports CLAES_TEST_DEVICE as the `device` value for tests, or skips the test where there is none.
need_device() {
    local status=0
    [[ -z ${CLAES_TEST_DEVICE:-} ]] || return 0
    "$build/test/support/probe" || status=$?
    case $status in
    0) export CLAES_TEST_DEVICE=gpu ;;
    10) export CLAES_TEST_DEVICE=cpu ;;
    77) skip "there is no OpenCL device" ;;
    *) fail "the device probe ended with status $status" ;;
    esac
}

# foreign PROGRAM ARGUMENTS...: runs a program that this project did not build but that loads
# claes.so. A sanitizer build needs its runtime preloaded there; others' leaks are not reported.
foreign() {
    if [[ -z ${CLAES_TEST_PRELOAD:-} ]]; then
        "$@"
    else
        LD_PRELOAD=$CLAES_TEST_PRELOAD ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 "$@"
    fi
}

# The openssl command that belongs to the libcrypto in use.
openssl() {
    foreign "$CLAES_TEST_OPENSSL" "$@"
}

# counter NAME LOG: the sum of a counter over the lines that `log = info` left in the file LOG.
counter() {
    grep -q "^claes: .*$1=" "$2" || fail "no $1 counter in this log: $(cat "$2")"
    local value sum=0
    while read -r value; do
        sum=$((sum + value))
    done < <(sed -n "s/^claes: .*$1=\([0-9]*\).*/\1/p" "$2")
    echo "$sum"
}
