#!/usr/bin/env bash
# The manual's C example, with claes and without.
# shellcheck source=test/apps/apps.sh
source "$(dirname "$0")/apps.sh"

check_example "$build/test/apps/example"
OPENSSL_CONF=/dev/null "$build/test/apps/example" | cmp - want
