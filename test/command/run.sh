#!/usr/bin/env bash
# `claes run` leaves the program its status and signals, and a configuration that lasts.
# shellcheck disable=SC2016 # The programs expand their own variables.
# shellcheck source=test/command/site.sh
source "$(dirname "$0")/site.sh"
site init
export OPENSSL_CONF=$site

file_of() {
    "$claes" run "$@" printenv OPENSSL_CONF
}

# The file serves programs that start after the command has ended, even as another user.
file=$(file_of)
keeps_policy "$file"
uses_claes "$file"
[[ $file == "$scratch"/* && $(stat -c %a "$file") == 1644 ]] || fail "the file is $(ls -l "$file")"
if ((EUID == 0)); then
    [[ $(stat -c %a "${file%/*}") == 755 ]] || fail "other users cannot reach $file"
fi
[[ $(umask 077 && file_of) == "$file" ]] || fail "the same configuration has two files"
[[ $(file_of "$claes" run --) == "$file" ]] || fail "a nested run made another file"
[[ $(OPENSSL_CONF=$build/openssl.cnf file_of) == "$build/openssl.cnf" ]] || fail "claes is added twice"

# A client refuses a server below the site's MinProtocol, and takes it without the site's file.
(
    cd "$scratch"
    export OPENSSL_CONF=/dev/null
    exits 0 openssl req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=x
    foreign timeout 20 "$CLAES_TEST_OPENSSL" s_server -unix socket -tls1_2 -www -naccept 2 -key key \
        -cert cert >server.log 2>&1 &
    until grep -qs ACCEPT server.log; do
        kill -0 $! || fail "no server: $(cat server.log)"
        sleep 0.05
    done
    exits 0 openssl s_client -unix socket </dev/null
    OPENSSL_CONF=$file exits 1 openssl s_client -unix socket </dev/null
    says 'protocol version|unsupported protocol'
    wait
)

# A folder that others can write to is passed over.
mkdir -m 777 "$scratch/open"
[[ $(CLAES_CACHE_DIR=$scratch/open file_of) == "$scratch/claes-$EUID"/* ]] || fail "an open folder is used"
[[ $(CLAES_CACHE_DIR=none file_of) == "$scratch/claes-$EUID"/* ]] || fail "TMPDIR is not used"

# --offload overrides both the environment and a configuration that has claes already.
(
    hide_drivers
    OPENSSL_CONF=$build/openssl.cnf CLAES_PIN=never exits 0 "$claes" run --offload "$claes" doctor
    says '^  route +device ' '^  pin +always '
    OPENSSL_CONF=$build/offload.cnf exits 0 "$claes" doctor
    says '^  route +device ' '^  pin +always '
)

exits 42 "$claes" run sh -c 'exit 42'
never_says .
exits 0 "$claes" run printf '<%s>' --help '' 'a b'
says '^<--help><><a b>$'
[[ $(echo through | "$claes" run -- cat) == through ]] || fail "standard input is lost"
[[ $("$claes" run ls /proc/self/fd) == "$(ls /proc/self/fd)" ]] || fail "the descriptors differ"

"$claes" run sh -c 'echo $$' >"$out" &
wait $!
says "^$!\$"
exits 143 "$claes" run sh -c 'kill -TERM $$'
(
    trap '' HUP
    exits 0 "$claes" run sh -c 'kill -HUP $$'
)

exits 127 "$claes" run no-such-program
says "cannot run 'no-such-program'"
exits 126 "$claes" run "$site"
exits 2 "$claes" run --
says 'name a program'
CLAES_ROUTE=sideways exits 125 "$claes" run true
says 'sideways.*CLAES_ROUTE'

site init 'alg_section = algorithms' '[algorithms]' 'default_properties = fips=yes'
exits 0 "$claes" run printenv OPENSSL_CONF
says 'stands aside.*fips=yes' "^$site\$"
site init 'no equals sign'
exits 125 "$claes" run true
says 'cannot read .*site.cnf'
