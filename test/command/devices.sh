#!/usr/bin/env bash
# `claes devices` with no driver, and then beside doctor on a real device.
# shellcheck source=test/command/expect.sh
source "$(dirname "$0")/expect.sh"

(
    hide_drivers
    exits 1 "$claes" devices
    says '^claes devices: .*install'
)

need_device
exits 0 "$claes" devices
says '^Platform 0: .*OpenCL' '^  [0-9]+:0  [^ ]' '^    type +(GPU|CPU)' '^    version +OpenCL' \
    '^    driver +[^ ]' '^    compute units +[1-9]' '^    clock +[0-9]+ MHz' \
    '^    memory .*iB global, .*iB in one allocation, .*B local' '^    work-group +up to [1-9]'
if grep -Eq '^    type +GPU' "$out"; then
    says '<- auto$' '^auto takes [0-9]+:[0-9]+, '
else
    says '^auto takes no device' 'device = cpu'
    never_says '<- auto'
fi
cp "$out" "$scratch/devices"

export OPENSSL_CONF=$build/gpu-ttable.cnf
CLAES_DEVICE=$CLAES_TEST_DEVICE CLAES_OFFLOAD_THRESHOLD=96K CLAES_PIN=always exits 0 "$claes" doctor
says '^  pins +(kept: |not kept: (userfaultfd is refused|.*kernel))'
says '^  self-test +passed: kernels' '^  AES-256-CTR +never +96 KiB +96 KiB +yes$' \
    '^  MAGMA-ECB +never +96 KiB +96 KiB +-$'
read -r _ index name < <(grep '^Device ' "$out")
grep -qF "  $index  ${name:0:12}" "$scratch/devices" || fail "$index $name is not in the list"

CLAES_DEVICE=$CLAES_TEST_DEVICE CLAES_PIN_LIMIT=0 exits 0 "$claes" run --offload "$claes" doctor
says '^  pins +not kept: pin_limit = 0$' '^Warning .*pin = always.*pin_limit = 0' 'cure .*userfaultfd'

CLAES_DEVICE=9:9 exits 1 "$claes" doctor
says '^FAULT .*matches .device = 9:9'
