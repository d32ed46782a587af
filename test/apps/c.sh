#!/usr/bin/env bash
# The manual's C example, with claes and without.
# shellcheck source=test/apps/apps.sh
source "$(dirname "$0")/apps.sh"

# Some LeakSanitizers misread the thread-local block of a loaded module, and crash.
export ASAN_OPTIONS=${ASAN_OPTIONS:-}:intercept_tls_get_addr=0

check_example "$build/test/apps/example"
OPENSSL_CONF=/dev/null "$build/test/apps/example" | cmp - want
