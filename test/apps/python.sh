#!/usr/bin/env bash
# Python's cryptography package, as the system ships it.
# shellcheck source=test/apps/apps.sh
source "$(dirname "$0")/apps.sh"

python=/usr/bin/python3
OPENSSL_CONF=/dev/null $python -c 'import cryptography' 2>log ||
    skip "$python has no cryptography package (Debian: python3-cryptography)"

# The package tells a caller's mistake from an internal error by the error's library and reason.
CLAES_DEVICE=none foreign $python - 2>log <<'END' || fail "a partial ECB block: $(cat log)"
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

cipher = Cipher(algorithms.AES(bytes(16)), modes.ECB())
for context in cipher.encryptor(), cipher.decryptor():
    context.update(bytes(20))
    try:
        context.finalize()
    except ValueError as error:
        assert "not a multiple of the block length" in str(error)
    else:
        raise AssertionError("it was accepted")
del context
END
grep -q 'host-bytes=[1-9]' log || fail "claes did not serve ECB: $(cat log)"

check_example foreign $python "$build/test/apps/example.py"

update_into() {
    head -c 32M /dev/zero | foreign $python "$build/test/apps/update_into.py"
}
check_example update_into

cat >gcm.py <<'END'
import sys
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

gcm = AESGCM(bytes(range(16)))
work = gcm.encrypt if sys.argv[1] == "seal" else gcm.decrypt
sys.stdout.buffer.write(work(bytes(12), sys.stdin.buffer.read(), b"header"))
END
CLAES_DEVICE=none check_gcm foreign $python gcm.py
grep -q InvalidTag log || fail "a changed message: $(cat log)"
CLAES_DEVICE=$CLAES_TEST_DEVICE CLAES_ROUTE=device check_gcm foreign $python gcm.py

# A disk image, with each sector's number as its tweak.
cat >xts.py <<'END'
import itertools
import sys
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

aes = algorithms.AES(bytes(range(64)))
for number in itertools.count():
    sector = sys.stdin.buffer.read(int(sys.argv[2]))
    if not sector:
        break
    cipher = Cipher(aes, modes.XTS(number.to_bytes(16, "little")))
    context = cipher.encryptor() if sys.argv[1] == "encrypt" else cipher.decryptor()
    sys.stdout.buffer.write(context.update(sector) + context.finalize())
    del context
END
check_image() {
    local sector=$1 counter=$2 bytes=$((1 << 20))
    head -c $bytes /dev/urandom >image
    CLAES_CIPHERS=xts foreign $python xts.py encrypt "$sector" <image >encrypted 2>log ||
        fail "XTS in sectors of $sector: $(cat log)"
    expect_work log "$counter" $bytes
    without_claes $python xts.py decrypt "$sector" <encrypted | cmp - image
}
CLAES_DEVICE=none check_image 512 host-bytes
CLAES_DEVICE=none check_image 4096 host-bytes
CLAES_DEVICE=$CLAES_TEST_DEVICE CLAES_ROUTE=device check_image 262144 device-bytes
