/* GCM updates that span several chunks of the automatic size and outgrow the CPU's caches. */
#include "test/conformance/gcm_twin.h"
#include "test/conformance/rig.h"

enum { LEAD = 5 }; /* Bytes before the large update, which leave it a hash and an open block. */

static const uint8_t key[16] = {1, 2, 3, [15] = 4};

static void pass(const struct rig *rig, bool encrypt, uint8_t *in, uint8_t *out, size_t bytes,
                 uint8_t *tag)
{
    struct test_counters before = test_counters(&rig->claes);
    struct twin twin = twin_new();
    uint8_t iv[GCM_BLOCK];
    gcm_iv_before_wrap(iv, key, sizeof key, (uint32_t)(bytes / GCM_BLOCK * 2 / 3));
    twin_init(&twin, &rig->claes, gcm_names[0], key, NULL, encrypt, NULL);
    CHECK(gcm_set_iv_length(&twin, sizeof iv));
    twin_init(&twin, &rig->claes, NULL, NULL, iv, -1, NULL);
    CHECK(gcm_update(&twin, CALL_UPDATE, iv, NULL, 13));
    CHECK(gcm_update(&twin, CALL_UPDATE, in, out, LEAD));
    CHECK(gcm_update(&twin, CALL_UPDATE, in + LEAD, out + LEAD, bytes - LEAD));
    CHECK(encrypt || gcm_set(&twin, OSSL_CIPHER_PARAM_AEAD_TAG, tag, GCM_BLOCK));
    CHECK(gcm_final(&twin, CALL_UPDATE));
    CHECK(!encrypt || gcm_get(&twin, OSSL_CIPHER_PARAM_AEAD_TAG, tag, GCM_BLOCK));
    twin_free(&twin);

    struct test_counters after = test_counters(&rig->claes);
    uint64_t by_device = after.device_bytes - before.device_bytes;
    CHECK_EQUAL(by_device + after.host_bytes - before.host_bytes, bytes);
    size_t blocks = bytes - bytes % GCM_BLOCK - GCM_BLOCK;
    if (rig->arrangement->worker == WORKER_DEVICE)
        CHECK(by_device <= blocks &&
              blocks - by_device <= rig_ragged_bytes(rig, out + GCM_BLOCK, blocks));
}

int main(int argc, char **argv)
{
    struct rig rig = rig_open(argc, argv, 160);
    struct test_random random = {3};
    for (enum memory memory = 0; memory < MEMORY_KINDS; memory++) {
        size_t bytes = 9 * MIB + 55;
        uint8_t tag[GCM_BLOCK];
        uint8_t *out = rig.out[memory] + (memory == MEMORY_ORDINARY ? 7 : 0);
        test_note("memory %d", memory);
        test_random_fill(&random, rig.in[memory], bytes);
        pass(&rig, true, rig.in[memory], out, bytes, tag);
        pass(&rig, false, out, out, bytes, tag);
        CHECK_BYTES(out, rig.in[memory], bytes);
    }
    rig_close(&rig);
    return 0;
}
