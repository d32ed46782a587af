#!/usr/bin/env bash
# `openssl cms` finds GCM by its OID, and passes the IV and tag as ASN.1.
# shellcheck source=test/apps/apps.sh
source "$(dirname "$0")/apps.sh"

cms() {
    local options=(-encrypt -aes-256-gcm -outform DER)
    [[ $1 == seal ]] || options=(-decrypt -inform DER)
    openssl cms "${options[@]}" -binary -secretkey "$(printf '%064d' 1)" -secretkeyid 01
}

CLAES_DEVICE=none check_gcm cms
