#!/usr/bin/env bash
# Usage: emulated.sh CPU HOST_LINE FUNCTION
# On one of qemu's CPUs and under default settings, doctor names the routines as HOST_LINE does, the
# provider's answers are right, and sealed files are right, run FUNCTION and never meet a table.
# shellcheck source=test/command/expect.sh
source "$(dirname "$0")/../command/expect.sh"

[[ $(uname -m) == x86_64 ]] || skip "this is not an x86-64 machine"
[[ -z $CLAES_TEST_SANITIZE ]] || skip "qemu cannot run a sanitizer build"
need qemu-x86_64
hide_drivers
qemu=(qemu-x86_64 -cpu "$1")

edited '' 'ciphers = all'
exits 0 "${qemu[@]}" "$claes" doctor --config "$config"
says "^Host +$2, ttable for Magma" '^Healthy: ' 'all 13 ciphers'

for topic in answers gcm_sequences xts_sequences; do
    exits 0 "${qemu[@]}" "$build/test/conformance/conformance_$topic" auto
done

# traced ARGUMENTS...: runs claes, and leaves in $out the names of the functions that ran.
traced() {
    exits 0 "${qemu[@]}" -d in_asm -D "$scratch/trace" "$claes" "$@"
    sed -n 's/^IN: //p' "$scratch/trace" | sort -u >"$out"
}

# This machine's own routine is the other party. claes_aes_expand is the tables' key schedule.
cd "$scratch"
seq 20000 >plain
exits 0 "$claes" keygen -out key
exits 0 "$claes" seal -key key -in plain -out native.sealed
for command in 'seal -in plain -out emulated.sealed' 'unseal -in native.sealed -out emulated'; do
    # shellcheck disable=SC2086 # The words are the arguments.
    traced $command -key key
    says '^claes_(ghash|multiply)_portable$' "^$3\$"
    never_says '^claes_aes_expand$'
done
exits 0 "$claes" unseal -key key -in emulated.sealed -out native
cmp plain native
cmp plain emulated

CLAES_HOST=ttable traced seal -key key -in plain -out control.sealed
says '^claes_aes_expand$'
