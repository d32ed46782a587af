#!/usr/bin/env bash
# Usage: secrets.sh [PROGRAM]    (secrets.c or its like, where it could be built)
# shellcheck source=test/support/support.sh
source "$(dirname "$0")/../support/support.sh"

[[ -z $CLAES_TEST_SANITIZE ]] || skip "valgrind cannot run a sanitizer build"
need valgrind
(($# > 0)) || skip "valgrind's headers were not found when the build was configured"

# The control's reports come last, and are no news.
status=0
valgrind -q --error-limit=no --log-file="$scratch/reports" "$1" || status=$?
((status == 0 || status == 77)) || head -n 60 "$scratch/reports"
exit "$status"
