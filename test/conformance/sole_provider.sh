#!/usr/bin/env bash
# `-provider claes` alone is enough for the openssl command, but a config file gets only what it names.
# shellcheck source=test/support/support.sh
source "$(dirname "$0")/../support/support.sh"
cd "$scratch"

claes=(-provider-path "$build" -provider claes)
key=000102030405060708090a0b0c0d0e0f
export CLAES_LOG=info
head -c 100003 /dev/urandom >plain

crosses() {
    openssl enc "${claes[@]}" "$@" -in plain -out ours 2>log || fail "$*: $(cat log)"
    (($(counter host-bytes log) >= 100003)) || fail "$*: claes did not encrypt: $(cat log)"
    openssl enc -d "$@" -in ours | cmp - plain

    openssl enc "$@" -in plain -out theirs
    openssl enc -d "${claes[@]}" "$@" <theirs 2>log | cmp - plain
    (($(counter host-bytes log) >= 100003)) || fail "$*: claes did not decrypt: $(cat log)"
}

crosses -aes-256-ctr -pbkdf2 -pass pass:x
crosses -aes-128-ecb -pbkdf2 -pass pass:x
crosses -aes-256-ctr -K $key$key -iv $key
crosses -aes-128-ecb -K $key

openssl speed "${claes[@]}" -elapsed -seconds 1 -bytes 16384 -evp aes-128-ctr >rates 2>log ||
    fail "speed: $(cat log)"
grep -qi '^aes-128-ctr .*k$' rates || fail "speed printed no rate: $(cat rates)"
(($(counter host-bytes log) >= 1000000)) || fail "speed did not use claes: $(cat log)"

export CLAES_LOG=error
[[ $(openssl rand "${claes[@]}" -hex 16) =~ ^[0-9a-f]{32}$ ]] || fail "rand gave no 16 bytes"
[[ $(openssl dgst "${claes[@]}" -sha256 -r <plain) == "$(sha256sum <plain | cut -d' ' -f1) "* ]] ||
    fail "dgst gave another digest"

openssl genpkey -algorithm ed25519 -out key.pem
openssl pkey "${claes[@]}" -in key.pem | cmp - key.pem || fail "pkey could not read a key"

# A provider that the user names beside claes is the whole choice too.
if openssl rand "${claes[@]}" -provider base -hex 16 2>log; then
    fail "claes brought in a random generator beside the base provider"
fi

cat >alone.cnf <<EOF
openssl_conf = init
[init]
providers = providers
[providers]
claes = claes_section
[claes_section]
module = "$build/claes.so"
activate = 1
EOF
export OPENSSL_CONF=$scratch/alone.cnf
openssl enc -aes-128-ecb -K $key -d -in theirs | cmp - plain
for extra in "" "-provider claes"; do
    # shellcheck disable=SC2086 # No words, or two.
    if openssl rand $extra -hex 16 2>log; then
        fail "a config that names claes alone gained a random generator (with '$extra')"
    fi
    grep -q unsupported log || fail "rand failed for another reason: $(cat log)"
done
