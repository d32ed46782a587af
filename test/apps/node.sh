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

cat >gcm.js <<'END'
const crypto = require("node:crypto"), input = require("node:fs").readFileSync(0);
const sealing = process.argv[2] === "seal";
const create = sealing ? crypto.createCipheriv : crypto.createDecipheriv;
const gcm = create("aes-128-gcm", Buffer.alloc(16, 1), Buffer.alloc(12, 2));
gcm.setAAD(Buffer.from("header"));
if (!sealing) gcm.setAuthTag(input.subarray(-16));
const parts = [gcm.update(sealing ? input : input.subarray(0, -16)), gcm.final()];
if (sealing) parts.push(gcm.getAuthTag());
process.stdout.write(Buffer.concat(parts));
END
CLAES_DEVICE=none check_gcm foreign node --openssl-shared-config gcm.js
grep -q 'unable to authenticate' log || fail "a changed message: $(cat log)"
CLAES_DEVICE=$CLAES_TEST_DEVICE CLAES_ROUTE=device check_gcm foreign node --openssl-shared-config gcm.js
