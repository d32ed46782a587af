# shellcheck shell=bash
# A site's own configuration, and checks that its policy holds.
# shellcheck source=test/command/expect.sh
source "$(dirname "${BASH_SOURCE[0]}")/expect.sh"
hide_drivers
export XDG_CACHE_HOME=$scratch TMPDIR=$scratch
chmod 755 "$scratch"
site=$scratch/site.cnf

# site INIT [LINE...]: writes $site, whose init section is INIT. The lines go on from that section.
site() {
    printf '%s\n' "openssl_conf = $1" '[req]' 'distinguished_name = names' \
        'x509_extensions = authority' '[names]' '[authority]' 'basicConstraints = CA:TRUE' \
        '[site_ssl]' 'system_default = site_tls' '[site_tls]' 'MinProtocol = TLSv1.3' \
        'Ciphersuites = TLS_AES_128_CCM_SHA256' "[$1]" 'ssl_conf = site_ssl' "${@:2}" >"$site"
}

# keeps_policy FILE: the site's certificates and its TLS settings hold under FILE.
keeps_policy() {
    OPENSSL_CONF=$1 exits 0 openssl req -x509 -newkey ed25519 -nodes -keyout /dev/null -subj /CN=x -text
    says 'CA:TRUE'
    OPENSSL_CONF=$1 exits 0 openssl ciphers -s -v
    says TLS_AES_128_CCM_SHA256
    never_says TLS_AES_256_GCM_SHA384
}

# keeps_fips FILE: with no FIPS provider, nothing serves AES under FILE.
keeps_fips() {
    OPENSSL_CONF=$1 exits 1 openssl enc -aes-128-ecb -K 000102030405060708090a0b0c0d0e0f -in /dev/null
    says 'unsupported|fetch'
}

uses_claes() {
    OPENSSL_CONF=$1 claes_does_the_aes -e || fail "claes is bypassed under: $(cat "$1")"
}

# providers_are FILE NAME...: these providers are active under FILE, in alphabetical order.
providers_are() {
    local got
    got=$(OPENSSL_CONF=$1 openssl list -providers | sed -nE 's/^  ([a-z]+)$/\1/p' | sort | xargs)
    [[ $got == "${*:2}" ]] || fail "the providers are '$got', not '${*:2}', under: $(cat "$1")"
}
