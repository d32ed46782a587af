#!/usr/bin/env bash
# Help, version, wrong options, and a manual that covers every option and setting.
# shellcheck source=test/command/expect.sh
source "$(dirname "$0")/expect.sh"
root=$(dirname "$0")/../..

exits 0 "$claes" --version
says '^claes [0-9]+\.[0-9]+\.[0-9]+ \(OpenSSL '
exits 2 "$claes"
says '^Usage: claes COMMAND'
exits 2 "$claes" docter
says "no command or option 'docter'" 'claes --help'

for command in bench config devices doctor enc keygen predict run seal unseal reseal verify; do
    exits 0 "$claes" --help
    says "^  $command "
    exits 2 "$claes" "$command" --no-such-option
    says "^claes $command: .*no-such-option"
    exits 0 "$claes" help "$command"
    exits 0 "$claes" "$command" --help
    says "^Usage: claes $command"
    grep -E '^ +-' "$out" | grep -Eo -- ' --?[a-zA-Z][a-z0-9-]*' |
        sed "s/^/$command/" >>"$scratch/options"
done

exits 2 "$claes" doctor --config
says '--config needs a value'
exits 2 "$claes" devices extra
says "unexpected argument 'extra'"

status=0
"$claes" --help >/dev/full 2>"$out" || status=$?
[[ $status == 1 ]] || fail "a full disk gave status $status"
says 'cannot write to standard output'

# The sample and the manual have each setting that the code has, with its default.
hide_drivers
exits 1 "$claes" doctor
settings=$(sed -nE '/^Settings/,/^$/s/^  ([a-z_]+) +([^ ]+) +default$/\1 \2/p' "$out")
[[ $(wc -l <<<"$settings") -ge 12 ]] || fail "too few settings: $settings"
while read -r key value; do
    grep -qx "$key = $value" "$root/conf/openssl.cnf" || fail "the sample lacks $key = $value"
    grep -qF -- "- \`$key = $value\`: " "$root/docs/configuration.md" ||
        fail "configuration.md lacks $key = $value"
done <<<"$settings"

# So do the man pages, as `man` shows them, and they have each option.
need lowdown man
shown() {
    LC_ALL=C MANWIDTH=1000 man --no-hyphenation --no-justification -l "$build/man/$1"
}
page=$(shown provider-claes.7)
while read -r key value; do
    [[ $page == *" $key = $value: "* ]] || fail "provider-claes(7) lacks $key = $value"
done <<<"$settings"
page=$(shown claes.1)
while read -r command option; do
    grep -qwF -- "$option" <<<"$page" || fail "claes(1) lacks $option of claes $command"
done <"$scratch/options"
