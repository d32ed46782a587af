#!/usr/bin/env bash
# OpenSSH's client and a private sshd on loopback move data each way, under CTR and GCM.
# shellcheck source=test/apps/apps.sh
source "$(dirname "$0")/apps.sh"

PATH=$PATH:/usr/sbin
need scp ssh sshd ssh-keygen
[[ -z $CLAES_TEST_PRELOAD ]] || skip "sshd's sandbox forbids the sanitizers' system calls"
user=$(id -un 2>log) || skip "this user has no account to log in to"
"$(getent passwd "$user" | cut -d: -f7)" -c true &>log || skip "this user has no login shell"

server='' made_jail=''
clean_up() {
    [[ -z $server ]] || kill "$server"
    [[ -z $made_jail ]] || rmdir /run/sshd
    rm -rf "$scratch"
}
trap clean_up EXIT

# Started by root, sshd confines its first child to this empty folder, which its service creates.
if ((EUID == 0)) && [[ ! -d /run/sshd ]]; then
    mkdir -m 755 /run/sshd || skip "sshd needs the folder /run/sshd"
    made_jail=yes
fi

ssh-keygen -q -t ed25519 -N '' -f host_key 2>log
ssh-keygen -q -t ed25519 -N '' -f user_key 2>log
echo "private-sshd $(cat host_key.pub)" >known_hosts
cat >sshd_config <<EOF
ListenAddress 127.0.0.1
HostKey "$scratch/host_key"
AuthorizedKeysFile "$scratch/user_key.pub"
AuthenticationMethods publickey
StrictModes no
PermitUserRC no
PidFile none
Ciphers aes128-ctr,aes256-gcm@openssh.com,chacha20-poly1305@openssh.com
EOF
cipher=aes128-ctr
login=(-i user_key -o BatchMode=yes -o IdentitiesOnly=yes -o IdentityAgent=none
       -o HostKeyAlias=private-sshd -o StrictHostKeyChecking=yes -o UserKnownHostsFile=known_hosts)

# start_server [WRAPPER...]
# sshd cannot pick a port, so this offers it random ones. The client goes only to one that it holds.
start_server() {
    local tries
    for ((tries = 0; tries < 10; tries++)); do
        port=$((20000 + RANDOM % 10000))
        rm -f server.log
        "$@" "$(command -v sshd)" -D -e -f "$scratch/sshd_config" -p $port 2>server.log &
        server=$!
        await $server server.log '^Server listening on 127.0.0.1' && return
        server=''
    done
    fail "sshd did not start: $(cat server.log)"
}

stop_server() {
    kill "$server"
    wait "$server" || true
    server=''
}

# echo_through BYTES [ssh options]: the server sends back all that it gets.
echo_through() {
    head -c "$1" /dev/urandom >sent
    shift
    ssh -F none -p "$port" -c "$cipher" "${login[@]}" "$@" "$user@127.0.0.1" cat \
        <sent >back 2>client.log || {
        ! grep -q 'account is locked' server.log || skip "this user's account is locked"
        fail "ssh: $(cat client.log server.log)"
    }
    cmp sent back
}

start_server
echo_through 100000000
(($(counter host-bytes client.log) + $(counter device-bytes client.log) >= 200000000)) ||
    fail "claes did not do the client's AES: $(cat client.log)"
cat client.log

# Under ChaCha20, claes sees only the AES that shields keys in memory.
head -c 4M /dev/zero >sent
"$build/claes" run --report scp -O -F none -P "$port" -c chacha20-poly1305@openssh.com \
    "${login[@]}" sent "$user@127.0.0.1:$(printf %q "$scratch/back")" 2>client.log ||
    fail "scp: $(cat client.log)"
grep -q 'ChaCha20 and CBC, go uncounted' client.log || fail "wrong advice: $(cat client.log)"
stop_server

# The banner is sent from inside the sandbox, as one large update.
{
    head -c 140000 /dev/zero | tr '\0' x | fold
    echo
} >banner
echo "Banner \"$scratch/banner\"" >>sshd_config
for settings in CLAES_THREADS=auto CLAES_OFFLOAD_THRESHOLD=0 'CLAES_OFFLOAD_THRESHOLD=1K CLAES_THREADS=4' \
    'CLAES_ROUTE=device CLAES_READAHEAD=on CLAES_OFFLOAD_THRESHOLD=1K CLAES_LOG=debug'; do
    (
        # shellcheck disable=SC2086,SC2163
        export $settings
        start_server
        trap stop_server EXIT
        OPENSSL_CONF=/dev/null echo_through 1000
    )
done

# The sandboxed process is counted, and lives.
start_server "$build/claes" run --report
OPENSSL_CONF=/dev/null echo_through 1000
stop_server
grep -Eq '^  AES-128-CTR .* 13[0-9] KiB .*%' server.log || fail "no banner in the report: $(cat server.log)"

# GCM at each end against the default provider, with new keys in mid-stream. The report has the
# server's counts, and those of its sandboxed process, which sends the banner.
without_claes start_server
cipher=aes256-gcm@openssh.com CLAES_DEVICE=none echo_through 6000000 -o RekeyLimit=2M
expect_work client.log host-bytes 12000000
stop_server
CLAES_DEVICE=none start_server "$build/claes" run --report
cipher=aes256-gcm@openssh.com without_claes echo_through 6000000 -o RekeyLimit=2M
stop_server
for amount in '13[0-9] KiB' '1[12][.0-9]* MiB'; do
    grep -Eq "^  AES-256-GCM .* $amount .*%" server.log || fail "no $amount of GCM: $(cat server.log)"
done
sed -i /^Banner/d sshd_config

# Each end on the device, against the default provider, with new keys in mid-stream.
need_device
on_device() {
    CLAES_DEVICE=$CLAES_TEST_DEVICE CLAES_ROUTE=device "$@"
}
OPENSSL_CONF=/dev/null start_server
on_device echo_through 6000000 -o RekeyLimit=2M
expect_work client.log device-bytes 10000000
stop_server

# sshd leaves by _exit, which prints no counters. So its packets become large updates, each logged.
CLAES_LOG=debug CLAES_OFFLOAD_THRESHOLD=8K on_device start_server
OPENSSL_CONF=/dev/null echo_through 6000000 -o RekeyLimit=2M
by_device=$(awk '/^claes: .* bytes by the device/ { sum += $(NF - 4) } END { print sum + 0 }' server.log)
((by_device >= 10000000)) || fail "sshd's device did $by_device bytes: $(tail server.log)"
