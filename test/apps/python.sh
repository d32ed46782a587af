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
