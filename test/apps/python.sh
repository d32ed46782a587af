#!/usr/bin/env bash
# Python's cryptography package, as the system ships it.
# shellcheck source=test/apps/apps.sh
source "$(dirname "$0")/apps.sh"

python=/usr/bin/python3
OPENSSL_CONF=/dev/null $python -c 'import cryptography' 2>log ||
    skip "$python has no cryptography package (Debian: python3-cryptography)"

check_example foreign $python "$build/test/apps/example.py"
