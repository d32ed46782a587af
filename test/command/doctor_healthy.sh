#!/usr/bin/env bash
# Doctor passes what works: the samples, also as people save and rearrange them.
# shellcheck source=test/command/expect.sh
source "$(dirname "$0")/expect.sh"
hide_drivers

# OpenSSL itself confirms each verdict.
healthy() {
    exits 0 "$claes" doctor --config "$config"
    says '^Healthy: ' '^  AES-256-CTR +claes ' '^  MAGMA-ECB +claes ' 'self-test +passed' "$@"
    OPENSSL_CONF=$config claes_does_the_aes -e || fail "OpenSSL bypasses claes under: $(cat "$config")"
}

edited ''
healthy '^Device +none' '^  route +auto +config \[claes_sect\]'
never_says '^(FAULT|Warning|Note +Node)'
OPENSSL_CONF=$config CLAES_THREADS=4 exits 0 "$claes" doctor
says 'edited.cnf \(from OPENSSL_CONF\)' '^  threads +4 +environment CLAES_THREADS' \
    '^  AES-128-CTR +[0-9]+ [KM]iB +never +never +no$'
CLAES_THREADS=1 exits 0 "$claes" doctor -config "$config"
says '^  AES-128-ECB +never +never +never +-$'

cp "$build/gpu-ttable.cnf" "$config"
healthy '^  host +ttable +config' '^  kernel +auto +default' '^Warning .*there is no GPU'

# What the setting `ciphers` leaves to the default provider is no fault, and is explained.
edited '' 'host = ttable'
healthy '^  AES-128-GCM +default ' 'leaves GCM to the default provider.* ttable ' 'all 8 ciphers'
never_says '^(FAULT|Warning)' '^  AES-256-GCM .* never '
edited '' 'host = ttable' 'ciphers = All'
healthy '^  AES-128-GCM +claes ' 'all 13 ciphers' '^  AES-256-GCM .* never +never +-$'
says '^  AES-128-XTS +claes '
never_says 'leaves GCM' 'leaves XTS'
CLAES_CIPHERS='ctr, aes-128-gcm' exits 0 "$claes" doctor --config "$config"
says '^  AES-128-ECB +default ' '^  AES-128-GCM +claes ' '^  MAGMA-ECB +- ' 'all 5 ciphers' \
    'only what the .ciphers. setting lists' '^  AES-128-GCM .* never +never +-$'

edited 's/^threads = auto/threads = 3/; s/$/\r/'
healthy '^  threads +3 +config'
edited '1s/^/\xef\xbb\xbf/; s/^([a-z_]+) = (.*)/\t\1=\2   # a comment/; s/^\[(.*)\]/[ \1 ]/'
healthy
edited '' 'route = "Host"' "offload_threshold = '64 kib'" 'host = TTable' 'log = OFF'
healthy '^  route +Host ' '^  offload_threshold +64 kib ' '^Host +ttable for AES'

folder="$scratch/My Modules #1 \$HOME"
mkdir "$folder"
cp "$build/claes.so" "$folder"
edited '' "module = \"$folder/claes.so\"" "cache_dir = \"$folder/cache\""
healthy '^Module .*/My Modules #1 [$]HOME/claes.so$'
edited '' "dir = \"$folder\"" "module = \$dir/claes.so"
healthy

cp "$build/openssl.cnf" "$folder/claes.cnf"
mv "$folder" "$scratch/conf d"
echo ".include $scratch/conf d/claes.cnf" >"$config"
healthy
edited '' ".include $scratch/missing.cnf"
healthy '^Warning .*include.*missing.cnf'

edited 's/^claes = /accelerator = /'
exits 0 "$claes" doctor --config "$config"
says '^  AES-128-ECB +accelerator '

# What works today but is fragile earns advice, not a fault.
edited '/^default_properties/d; /^default = /d; s/^claes = .*/&\ndefault = default_sect/'
healthy '^Warning .*loaded first' 'cure .*\?provider=claes'
edited '/^random = /d; /^nodejs_conf/d'
healthy '^Warning .*random generator' 'cure .*provider=default' '^Note .*nodejs_conf'
edited '' 'route = fastest'
CLAES_ROUTE=host healthy '^Warning +Without CLAES_ROUTE'
edited ''
CLAES_PROJECT_ROOT=/src healthy '^Note .*CLAES_PROJECT_ROOT'

edited '/^module = /d'
OPENSSL_MODULES=$build healthy
if [[ -e $(openssl info -modulesdir)/legacy.so ]]; then
    says '^Warning +OPENSSL_MODULES hides'
fi

# With the system's file, which does not mention claes, a module that OpenSSL finds is enough.
if ! grep -qs claes "$(openssl info -configdir)/openssl.cnf"; then
    # Loaded alone, claes brings in the default provider and has no safe moment to release it.
    ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 \
        exits 0 env -u OPENSSL_CONF OPENSSL_MODULES="$build" "$claes" doctor
    says '^  AES-128-CTR +default +claes +default$' 'used only on request' \
        '^Warning .*-provider default -provider claes'
    exits 1 env -u OPENSSL_CONF OPENSSL_MODULES="$scratch" "$claes" doctor
    says '^FAULT .*does not mention claes' 'cure .*OPENSSL_CONF to /.*/openssl.cnf'
fi
