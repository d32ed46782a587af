#!/usr/bin/env bash
# The built samples keep the system's file, and give way to its policy.
# shellcheck source=test/command/site.sh
source "$(dirname "$0")/site.sh"

for sample in openssl.cnf offload.cnf gpu-ttable.cnf; do
    line="claes_system = \"$(openssl info -configdir)/openssl.cnf\""
    grep -qxF "$line" "$build/$sample" || fail "$sample lacks: $line"
    sed "s|^claes_system = .*|claes_system = $site|" "$build/$sample" >"$config"

    site openssl_init
    keeps_policy "$config"
    uses_claes "$config"
    CLAES_ROUTE=sideways keeps_policy "$config"

    # As OpenSSL's own file has it.
    site openssl_init 'providers = provider_sect' '[provider_sect]' 'default = default_sect'
    providers_are "$config" claes default
    site openssl_init 'providers = provider_sect' '[provider_sect]' 'base = on' '[on]' 'activate = 1'
    providers_are "$config" base claes

    site openssl_init 'alg_section = evp_properties' '[evp_properties]'
    uses_claes "$config"
    echo 'default_properties = fips=yes' >>"$site"
    keeps_fips "$config"

    # Under another name, the policy holds and doctor says that claes is left out.
    site other_init
    keeps_policy "$config"
    exits 1 "$claes" doctor --config "$config"
    says 'cure .*claes run'

    # The system's file may include the sample.
    site openssl_init '[default]' ".include $config" '[claes_origin]' "file = $site"
    keeps_policy "$site"
    exits 0 "$claes" doctor --config "$config"
    never_says 'skips an .\.include'
done
