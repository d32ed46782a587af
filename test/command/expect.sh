# shellcheck shell=bash
# What the tests of the command share: running it, and matching what it printed.
# shellcheck source=test/support/support.sh
source "$(dirname "${BASH_SOURCE[0]}")/../support/support.sh"

# shellcheck disable=SC2034 # For the tests that source this file.
claes=$build/claes
out=$scratch/out

# exits STATUS COMMAND...: runs the command, keeping both its streams in $out.
exits() {
    local want=$1 status=0
    shift
    "$@" >"$out" 2>&1 || status=$?
    [[ $status == "$want" ]] || fail "'$*' ended with $status, not $want:"$'\n'"$(cat "$out")"
}

# says PATTERN...: each extended regular expression matches a line of the last output.
says() {
    local pattern
    for pattern; do
        grep -Eq -- "$pattern" "$out" || fail "no line matches '$pattern' in:"$'\n'"$(cat "$out")"
    done
}

never_says() {
    ! grep -Eq -- "$1" "$out" || fail "a line matches '$1' in:"$'\n'"$(cat "$out")"
}

# Hides every OpenCL driver from the commands that follow.
hide_drivers() {
    mkdir -p "$scratch/no-drivers"
    export OCL_ICD_VENDORS=$scratch/no-drivers
    unset OCL_ICD_FILENAMES
}

# edited SED-SCRIPT [LINE...]: makes $config from standalone.cnf and the section for claes in the
# build's sample, edited and with lines added to that section, which is the last.
config=$scratch/edited.cnf
edited() {
    sed -n '/^\[claes_sect/,$p' "$build/openssl.cnf" |
        cat "$(dirname "${BASH_SOURCE[0]}")/standalone.cnf" - | sed -E "$1" >"$config"
    shift
    printf '%s\n' "$@" >>"$config"
}

# Whether claes does the AES of `openssl enc ARGUMENTS...`, by its own counters.
claes_does_the_aes() {
    CLAES_LOG=info openssl enc "$@" -aes-128-ctr -K 000102030405060708090a0b0c0d0e0f \
        -iv 00000000000000000000000000000000 -in "${BASH_SOURCE[0]}" -out /dev/null \
        2>"$scratch/log" || true
    grep -Eq '^claes: .*host-bytes=[1-9]' "$scratch/log"
}
