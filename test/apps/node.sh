#!/usr/bin/env bash
# Node, which brings a libcrypto of its own and reads another key of the configuration.
# shellcheck source=test/apps/apps.sh
source "$(dirname "$0")/apps.sh"

need node
[[ $CLAES_TEST_PRELOAD != *tsan* ]] || skip "ThreadSanitizer sees races within Node itself"
OPENSSL_CONF=/dev/null node --openssl-shared-config -e '' 2>log ||
    skip "this Node is too old for providers: $(cat log)"
# Away from any package.json above the build folder, which could make it an ES module.
cp "$build/test/apps/example.js" .

check_example foreign node --openssl-shared-config example.js

cat - "$OPENSSL_CONF" <<<'nodejs_conf = openssl_init' >node.cnf
OPENSSL_CONF=$scratch/node.cnf CLAES_DEVICE=none foreign node example.js 2>log | cmp - want
expect_work log host-bytes "$(wc -c <want)"
