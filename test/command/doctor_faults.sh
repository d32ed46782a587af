#!/usr/bin/env bash
# Doctor names the cause and the cure of each mistake that OpenSSL keeps quiet about.
# shellcheck source=test/command/expect.sh
source "$(dirname "$0")/expect.sh"
hide_drivers

# fault CAUSE CURE
fault() {
    exits 1 "$claes" doctor --config "$config"
    says "^FAULT .*$1" "^   cure .*$2" '^Not healthy'
}

# The same, where OpenSSL itself must confirm that claes goes unused.
bypass() {
    fault "$@"
    ! OPENSSL_CONF=$config claes_does_the_aes || fail "claes is used under: $(cat "$config")"
}

edited '/^default_properties/d; s/^ciphers *=.*/ciphers = ecb, ctr/'
bypass 'loaded but bypassed for 6 of' '\?provider=claes'
says '^  AES-128-CTR +default ' '^  MAGMA-CTR +claes '
edited 's/\?provider=claes/?provider=cleas/'
bypass 'do not prefer it' '\?provider=claes'
edited 's/\?provider=claes/provider=claes/'
fault 'shuts out every other algorithm' 'a preference'

edited '/^\[claes_sect/,$ {/^activate/d}'
bypass 'not activated' 'activate = 1. in \[claes_sect\]'
# Older OpenSSL 3.0 ignores the module line of a section that is not activated.
export OPENSSL_MODULES=$build
edited '/^default_properties/d; /^\[claes_sect/,$ {/^activate/d}'
bypass '-provider claes. silently bypasses' 'propquery'
! OPENSSL_CONF=$config claes_does_the_aes -provider claes || fail "-provider claes was not bypassed"
OPENSSL_CONF=$config claes_does_the_aes -provider claes -propquery '?provider=claes' ||
    fail "the cure does not work"
unset OPENSSL_MODULES

edited '/^openssl_conf/d'
bypass 'no .openssl_conf. line' 'openssl_conf = openssl_init'
edited '/^openssl_conf/d' 'openssl_conf = openssl_init'
bypass 'openssl_conf. is inside \[claes_sect\]' 'at the top'
edited 's/^\[openssl_init/[OpenSSL_init/'
bypass 'openssl_init. names a section that does not exist' 'letter case'
edited '/^providers = /d'
bypass 'no .providers. line' 'providers = provider_sect'
edited '/^claes = /d'
bypass 'does not name claes' 'claes = claes_sect'
edited 's/^claes = .*/claes = claes_section/'
bypass 'claes_section. names a section that does not exist' 'Add \[claes_section\]'
edited '/^default = /d'
fault 'default provider is missing' 'default = default_sect'
edited 's/^properties = /propertys = /'
fault 'stops partway.*propertys' 'Correct the line'
edited 's/^properties = .*/properties = provider=fips/'
fault 'random generator fails' 'provider=default'

edited '' 'module = /nowhere/claes.so'
bypass 'cannot open the module /nowhere/claes.so: No such file' 'module = "/.*/claes.so"'
edited '' 'module = build/claes.so'
bypass 'cannot open the module /.*/build/claes.so' 'module = "/'
echo 'not a library' >"$scratch/claes.so"
edited '' "module = $scratch/claes.so"
bypass 'cannot load the module' 'module = '

edited '' 'route: device'
bypass "error in line $(wc -l <"$config")" 'Correct that line'
tr '\n' '\r' <"$build/openssl.cnf" >"$config"
bypass 'lines must end in LF or CRLF' 'Save it again'
# OpenSSL reads 510 bytes at a time, and sees the end of a line in a CR that comes last.
for rest in 'key = value' 'no equals sign'; do
    printf '#%508s\r%s\r' '' "$rest" >"$config"
    fault 'lines must end in LF or CRLF' 'Save it again'
done
: >"$config"
bypass 'does not mention claes' 'OPENSSL_CONF'
rm "$config"
bypass 'cannot read .*edited.cnf.*No such file' 'OPENSSL_CONF'
exits 1 "$claes" doctor --config "$scratch"
says 'is a pipe or a folder'

edited '' 'threads = 999'
bypass '999.*threads.*256' 'Correct .threads. in \[claes_sect\]'
edited ''
CLAES_ROUTE=gpu bypass 'gpu.*route.*auto' 'unset CLAES_ROUTE'
edited '' 'device = gpu' '[gpu]' 'name = x'
fault 'device = gpu. never reaches claes' 'Rename that section'
edited 's/^\[default_sect\]/&\nroute = host/'
fault 'route. is in \[default_sect\]' 'Move it to \[claes_sect\]'

for slip in treads:threads Route:route rotue:route offload-threshold:offload_threshold \
    threshold:offload_threshold chunksize:chunk_size read_ahead:readahead activte:activate \
    CLAES_LOG:log modul:module; do
    edited '' "${slip%:*} = auto"
    fault "unknown key .${slip%:*}." "Did you mean .${slip#*:}.\?"
done
edited '' 'colour = blue'
fault 'unknown key .colour.' 'Remove it'
edited ''
CLAES_THREAD=2 fault 'CLAES_THREAD is silently ignored' 'Did you mean CLAES_THREADS'
claes_route=host fault 'claes_route is silently ignored' 'Did you mean CLAES_ROUTE'

CLAES_DEVICE=gpu fault 'No usable OpenCL device matches .device = gpu' 'claes devices'
CLAES_ROUTE=device CLAES_ON_DEVICE_ERROR=fail fault 'large updates fail' 'route = auto'

# A value stays on its line, whatever it holds.
CLAES_LOG=$'x\e[2J\nHealthy' fault 'log' 'CLAES_LOG'
never_says $'^Healthy|\e'
