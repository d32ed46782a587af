#!/usr/bin/env bash
# `claes predict` measures this machine, and stores the rates where the provider looks for them.
# shellcheck source=test/command/expect.sh
source "$(dirname "$0")/expect.sh"
time='([0-9]+ min )?[0-9.]+ [num]?s'

(
    hide_drivers
    exits 0 "$claes" predict
    says '^Device +none' '^AES-128-ECB( +[0-9.]+){3}$' '^MAGMA-CTR( +[0-9.]+){3}$' \
        '^AES-256-GCM( +[0-9.]+){3}$' 'one AES-256-CTR update' "^ +1 GiB +$time +[1-9][0-9]*$"
    CLAES_CIPHERS=ctr exits 0 "$claes" predict --cipher aes-128-gcm
    says '^AES-128-GCM( +[0-9.]+){3}$' '^  decrypting( +[0-9.]+){3}$' 'one AES-128-GCM update'
    exits 0 "$claes" predict --cipher aes-256-xts
    says '^AES-256-XTS( +[0-9.]+){3}$' '^ +16 MiB '
    never_says '^ +64 MiB '
    CLAES_DEVICE=gpu exits 1 "$claes" predict
    says '^claes predict: .*claes doctor'
    edited '' 'threads = many'
    OPENSSL_CONF=$config exits 1 "$claes" predict
    says '"many".*from .*edited.cnf'
)

# Rates are kept apart by thread count and host routine, so these must reach predict from the file.
need_device
cache=$scratch/cache
mkdir -m 700 "$cache"
cp -p "$XDG_CACHE_HOME"/claes/*.program "$cache" 2>/dev/null || true
edited '' "device = $CLAES_TEST_DEVICE" "cache_dir = $cache" 'threads = 3' 'host = reference'
export OPENSSL_CONF=$config CLAES_HOST=ttable CLAES_LOG=debug

# Rates that other work has disturbed are shown, and not stored.
spinners=()
for ((i = 0; i < 2 * $(nproc); i++)); do
    timeout 120 sh -c 'while :; do :; done' &
    spinners+=($!)
done
exits 0 "$claes" predict --cipher aes-128-ctr
kill "${spinners[@]}"
wait
says 'disturbed are not stored' 'AES-128-CTR rates \(measured\), disturbed'
never_says 'will find these rates'
! compgen -G "$cache/*.rates" || fail 'disturbed rates were stored'

# Until a moment is quiet enough.
for ((i = 0; i < 40; i++)); do
    exits 0 "$claes" predict --cipher aes-128-ctr
    grep -q disturbed "$out" || break
done
((i < 40)) || skip 'the machine was never quiet enough for rates to be stored'
says '^Host +ttable; threads: 3$' "^AES-128-CTR( +[0-9.]+){8} +$time$" "these rates in $cache" \
    "^ +4 MiB +$time( +$time +$time +[0-9]+%){2}$" 'AES-128-CTR rates \(measured\)'
never_says '^MAGMA'
exits 0 "$claes" predict --cipher AES-128-CTR
says 'AES-128-CTR rates \(measured\)'
CLAES_CACHE_DIR=$config/cache exits 1 "$claes" predict --cipher aes-128-ctr
says 'cannot store the rates in .*: Not a directory'

# The module starts its device in the background, once it has had enough to do.
for seconds in 2 4 8 16 32; do
    exits 0 openssl speed -elapsed -seconds $seconds -bytes 1048576 -evp aes-128-ctr
    ! grep -q ' rates (' "$out" || break
done
says 'AES-128-CTR rates \(stored\)'
