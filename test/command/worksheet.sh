#!/usr/bin/env bash
# The RAT worksheet against the predictions that Andreev, Silkin and Shafran (2012) published for
# GOST 28147-89 on 1 GiB.
# shellcheck source=test/command/expect.sh
source "$(dirname "$0")/expect.sh"

work=(--element-bytes 8 --host-seconds 24.07)
gt335m=("${work[@]}" --read-mibs 1684.1 --write-mibs 1595.0 --ops-per-element 2052 --clock-mhz 450
    --ops-per-cycle 72)

exits 0 "$claes" predict --bytes 1073741824 "${gt335m[@]}"
says '^transfer +1\.25 s$' '^compute +8\.50 s$' '^single-buffered +9\.75 s$' \
    '^double-buffered +8\.50 s$' '^speed-up +2\.83$'

# The Arria II FPGA. The published 8.78 is 24.07 over the rounded 2.74; over 2.738 it is 8.79.
exits 0 "$claes" predict --bytes '1 GiB' "${work[@]}" --read-mibs 748 --write-mibs=748 \
    --ops-per-element 98 --clock-mhz 125 --ops-per-cycle 98
says '^transfer +2\.74 s$' '^compute +1\.07 s$' '^single-buffered +3\.81 s$' \
    '^double-buffered +2\.74 s$' '^speed-up +8\.79$'

exits 2 "$claes" predict "${gt335m[@]}"
says 'also needs --bytes'
for bad in 0 -1 24,07 nan inf 1e999 '' fast; do
    exits 2 "$claes" predict --bytes 1G "${gt335m[@]}" --host-seconds "$bad"
    says "--host-seconds needs a number above 0.*'$bad'"
done
exits 2 "$claes" predict --bytes 1e300 "${gt335m[@]}" --read-mibs 1e-300
says 'no finite time'
exits 2 "$claes" predict --bytes 1G "${gt335m[@]}" --cipher aes-128-ctr
exits 2 "$claes" predict --cipher aes-128-cbc
says "no cipher 'aes-128-cbc'"
