#!/usr/bin/env bash
# `claes config` adds claes and drops nothing, and doctor notices a file that does.
# shellcheck source=test/command/site.sh
source "$(dirname "$0")/site.sh"

# Makes $config from $site, with the command's remarks in $out.
extend() {
    OPENSSL_CONF=$site "$claes" config >"$config" 2>"$out" || fail "it failed: $(cat "$out")"
}

works() {
    extend
    never_says .
    keeps_policy "$config"
    uses_claes "$config"
    exits 0 "$claes" doctor --config "$config"
    never_says '^(FAULT|Warning|Note +Node)'
}

site 'our init'
works
providers_are "$config" claes default
OPENSSL_CONF=$config CLAES_LOG=info exits 0 openssl rand -out /dev/null 100000
says 'host-bytes=0 '
grep -qx 'properties = provider!=claes' "$config" || fail "the generator is tied to a provider"
# A claes that cannot load leaves the policy in force.
CLAES_ROUTE=sideways keeps_policy "$config"

# The site uses the names that claes would, for other things.
site claes_init '[claes_sect]' 'module = /nowhere.so' '[claes_providers]' 'other = claes_sect' \
    '[claes_alg_section]' 'wrong = 1' '[claes_random]' 'wrong = 1' '[claes_default]' 'module = no'
works

# Included files, pragmas, and a file as Windows saves it.
site init
mv "$site" "$scratch/part.cnf"
printf '%s\n' '.pragma dollarid:on' ".include $scratch/part.cnf" >"$site"
works
site init
sed -i '1s/^/\xef\xbb\xbf/; s/$/\r/' "$site"
works

odd=$scratch/$'a "b" #c $d \\e \'f\ng'
mkdir "$odd"
site=$odd/site.cnf site init
(cd "$odd" && site=site.cnf extend)
keeps_policy "$config"
uses_claes "$config"

# Providers stay as they are: default comes in only where OpenSSL would have loaded it by itself.
site init 'providers = list' '[list]' 'default = own' '[own]'
works
site init 'providers = list' '[list]' 'default = on' 'base = on' '[on]' 'activate = 1'
works
providers_are "$config" base claes default
site init 'providers = list' '[list]' 'base = on' '[on]' 'activate = 1'
extend
providers_are "$config" base claes

# So do properties.
site init 'alg_section = algorithms' '[algorithms]' 'default_properties = ?colour=blue'
works
grep -qxF 'default_properties = "?colour=blue",?provider=claes' "$config" || fail "a property is lost"
site init 'alg_section = algorithms' '[algorithms]' 'default_properties ='
works
site init 'alg_section = algorithms' '[algorithms]' 'default_properties = ?provider=tpm2' \
    'default::nodejs_conf = init'
extend
uses_claes "$config"
keeps_policy "$config"
! grep -q 'provider=claes' "$config" || fail "the site's preference is replaced"
site init 'alg_section = algorithms' '[algorithms]' 'default_properties = provider=default'
extend
says 'stands aside.*provider=default'
providers_are "$config" default

# A claes that is there keeps its settings, and gains what it lacks.
site init 'providers = list' '[list]' 'claes = mine' '[mine]' "module = \"$build/claes.so\"" 'threads = 3'
works
says '^  threads +3 +config \[mine\]'

for policy in 'default_properties = fips=yes' 'default_properties = ?x=y, FIPS = "yes"' \
    'default_properties = fips' 'fips_mode = yes'; do
    site init 'alg_section = algorithms' '[algorithms]' "$policy"
    extend
    says 'stands aside.*not FIPS-validated'
    ! grep -q activate "$config" || fail "a provider is added under $policy"
    [[ $policy == *x=y* ]] || keeps_fips "$config"
    exits 1 "$claes" doctor --config "$config"
    says '^FAULT +claes stands aside' 'cure +None'
    never_says 'cure .*(default_properties|propquery|OPENSSL_CONF)'
done
site init 'providers = list' '[list]' 'fips = on' '[on]' 'activate = 1'
extend
says 'stands aside.*FIPS provider'
edited 's/\?provider=claes/fips=yes/'
exits 1 "$claes" doctor --config "$config"
says '^FAULT +claes stands aside'
never_says 'cure .*provider=claes'
edited 's/\?provider=claes/?fips=yes,&/'
exits 1 "$claes" doctor --config "$config"
says '^FAULT .*not FIPS-validated, but serves'

# The manual's way to turn claes on for every program, and FIPS turned on after that.
site init 'alg_section = algorithms' '[algorithms]'
extend
grep -v '^\.include' "$config" >>"$site"
keeps_policy "$site"
uses_claes "$site"
exits 0 "$claes" doctor --config "$site"
echo 'algorithms::default_properties = fips=yes' >>"$site"
exits 1 "$claes" doctor --config "$site"
says '^FAULT .*not FIPS-validated, but serves'

# A saved file follows the site's later policy, or doctor says that it does not.
site init
extend
site init 'alg_section = algorithms' '[algorithms]' 'default_properties = fips=yes'
keeps_fips "$config"
lost() {
    exits 1 "$claes" doctor --config "$config"
    says "^FAULT .*$1" 'cure .*claes run'
}
edited "s|^file = .*|file = $site|"
lost 'FIPS policy of .*site.cnf is lost'
site init 'alg_section = algorithms' '[algorithms]' 'default_properties = ?colour=blue'
lost 'colour=blue. of .* is lost'
site init
lost 'ssl_conf = site_ssl. of .* is lost'
sed -i /^ssl_conf/d "$site"
lost '\[req\] of .* is lost'
system=$(openssl info -configdir)/openssl.cnf
if grep -qs '^\[ *req *\]' "$system"; then
    edited '/^file = /d'
    lost "of $system is lost"
fi

site init 'no equals sign'
OPENSSL_CONF=$site exits 1 "$claes" config
says 'cannot read .*site.cnf.*line 15'
OPENSSL_CONF=$scratch exits 1 "$claes" config
says 'a pipe or a folder'
site init
# shellcheck disable=SC2094 # The mistake under test.
! OPENSSL_CONF=$site "$claes" config >>"$site" 2>"$out" || fail "the file now includes itself"
says 'include itself'
rm "$site"
extend
says 'does not exist'
uses_claes "$config"

# Node.js reads its own section.
if command -v node >/dev/null && node -e 'process.exit(+!process.config.variables.node_shared_openssl)'; then
    for top in '' 'default::nodejs_conf = init' 'default::nodejs_conf = names'; do
        site init "$top"
        extend
        OPENSSL_CONF=$config CLAES_LOG=info exits 0 foreign node -e \
            'crypto.createCipheriv("aes-128-ctr", Buffer.alloc(16), Buffer.alloc(16)).update("abc")'
        says 'host-bytes=3 '
    done
fi
