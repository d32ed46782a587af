/* GCM as OpenSSL drives it: updates, parameters and, for TLS 1.2 and OpenSSH, whole records and an
 * IV generator, whose last eight bytes count messages. */
#include "provider/gcm_message.h"
#include "provider/parameters.h"

#include <openssl/core_names.h>
#include <openssl/params.h>

/* Headers before OpenSSL 3.4 lack its name. */
#define IV_GENERATED "iv-generated"

enum {
    EXPLICIT_BYTES = EVP_GCM_TLS_EXPLICIT_IV_LEN,
    RECORD_OVERHEAD = EXPLICIT_BYTES + EVP_GCM_TLS_TAG_LEN
};

/* A size of SIZE_MAX stands for the whole IV. */
static bool start_generator(struct gcm_context *gcm, const uint8_t *fixed, size_t bytes)
{
    size_t iv_bytes = claes_gcm_iv_bytes(gcm);
    bool whole = bytes == SIZE_MAX;
    if (!whole &&
        (bytes < EVP_GCM_TLS_FIXED_IV_LEN || bytes > iv_bytes || iv_bytes - bytes < EXPLICIT_BYTES))
        return false;
    memmove(gcm->iv, fixed, whole ? iv_bytes : bytes);
    if (!whole && gcm->base.encrypting && !claes_gcm_draw_iv(gcm, bytes))
        return false;
    gcm->has_generator = true;
    gcm->iv_state = GCM_IV_READY;
    return true;
}

/* Begins a message, gives its IV's last `bytes` (all of it for 0), and counts the IV up. */
static bool generate_iv(struct gcm_context *gcm, uint8_t *out, size_t bytes)
{
    size_t iv_bytes = claes_gcm_iv_bytes(gcm);
    if (!gcm->has_generator || gcm->routine == NULL || iv_bytes < EXPLICIT_BYTES)
        return false;
    claes_gcm_begin(gcm);
    if (bytes == 0 || bytes > iv_bytes)
        bytes = iv_bytes;
    memcpy(out, gcm->iv + iv_bytes - bytes, bytes);
    for (size_t i = 1; i <= EXPLICIT_BYTES && ++gcm->iv[iv_bytes - i] == 0; i++)
        continue;
    return true;
}

/* Begins a message whose IV ends as the sender says. */
static bool complete_iv(struct gcm_context *gcm, const uint8_t *end, size_t bytes)
{
    size_t iv_bytes = claes_gcm_iv_bytes(gcm);
    if (!gcm->has_generator || gcm->routine == NULL || gcm->base.encrypting || bytes > iv_bytes)
        return false;
    memmove(gcm->iv + iv_bytes - bytes, end, bytes);
    claes_gcm_begin(gcm);
    return true;
}

/* The header's last two bytes give the record's length, where the tag must cover the payload's. */
static bool expect_record(struct gcm_context *gcm, const uint8_t *header, size_t bytes)
{
    if (bytes != sizeof gcm->record_aad)
        return false;
    size_t length = (size_t)header[bytes - 2] << 8 | header[bytes - 1];
    size_t overhead = gcm->base.encrypting ? EXPLICIT_BYTES : RECORD_OVERHEAD;
    if (length < overhead)
        return false;
    memcpy(gcm->record_aad, header, bytes - 2);
    gcm->record_aad[bytes - 2] = (uint8_t)((length - overhead) >> 8);
    gcm->record_aad[bytes - 1] = (uint8_t)(length - overhead);
    gcm->record_is_next = gcm->had_record = true;
    return true;
}

static bool run_record(struct gcm_context *gcm, uint8_t *record, size_t payload_bytes)
{
    uint8_t *payload = record + EXPLICIT_BYTES;
    bool sealing = gcm->base.encrypting;
    if (!(sealing ? generate_iv(gcm, record, EXPLICIT_BYTES)
                  : complete_iv(gcm, record, EXPLICIT_BYTES)))
        return false;
    bool done = claes_gcm_add_aad(gcm, gcm->record_aad, sizeof gcm->record_aad) &&
                claes_gcm_add_text(gcm, payload, payload, payload_bytes);
    if (sealing) {
        if (done)
            *(whole_block *)(payload + payload_bytes) = claes_gcm_end(gcm);
        return done;
    }
    if (done && claes_gcm_check_tag(gcm, payload + payload_bytes, GCM_BLOCK))
        return true;
    explicit_bzero(payload, payload_bytes);
    return false;
}

/* Seals or opens one record in place: the IV's explicit part, the payload and the tag. */
static __attribute__((noinline)) bool take_record(struct gcm_context *gcm, uint8_t *out,
                                                  size_t *out_bytes, const uint8_t *in,
                                                  size_t bytes)
{
    bool done = out != NULL && out == in && bytes >= RECORD_OVERHEAD &&
                run_record(gcm, out, bytes - RECORD_OVERHEAD);
    gcm->record_is_next = false;
    gcm->iv_state = GCM_IV_SPENT;
    if (done)
        *out_bytes = gcm->base.encrypting ? bytes : bytes - RECORD_OVERHEAD;
    return done;
}

static inline __attribute__((always_inline)) bool finish(struct gcm_context *gcm)
{
    if (gcm->base.encrypting) {
        *(whole_block *)gcm->tag = claes_gcm_end(gcm);
        gcm->tag_bytes = GCM_BLOCK;
        gcm->tag_state = GCM_TAG_MADE;
        return true;
    }
    if (gcm->tag_state != GCM_TAG_GIVEN)
        return claes_raise(gcm->base.provider, CLAES_R_TAG_NOT_SET, NULL);
    gcm->tag_state = GCM_TAG_NONE;
    return claes_gcm_check_tag(gcm, gcm->tag, gcm->tag_bytes);
}

static bool begin_if_possible(struct gcm_context *gcm)
{
    if (gcm->routine == NULL || gcm->iv_state == GCM_IV_SPENT)
        return false;
    if (gcm->iv_state == GCM_IV_NONE &&
        !(gcm->base.encrypting && claes_gcm_iv_bytes(gcm) >= GCM_USUAL_IV &&
          claes_gcm_draw_iv(gcm, 0)))
        return false;
    claes_gcm_begin(gcm);
    return true;
}

/* No input ends the message, and input without output is AAD. */
static bool step(struct gcm_context *gcm, uint8_t *out, size_t *out_bytes, const uint8_t *in,
                 size_t bytes)
{
    *out_bytes = 0;
    if (gcm->record_is_next)
        return take_record(gcm, out, out_bytes, in, bytes);
    if (gcm->iv_state != GCM_IV_IN_USE && !begin_if_possible(gcm))
        return false;
    if (in == NULL)
        return finish(gcm);
    if (!(out == NULL ? claes_gcm_add_aad(gcm, in, bytes)
                      : claes_gcm_add_text(gcm, in, out, bytes)))
        return false;
    *out_bytes = bytes;
    return true;
}

static __attribute__((noinline)) int general_update(struct gcm_context *gcm, uint8_t *out,
                                                    size_t *outl, size_t outsize, const uint8_t *in,
                                                    size_t inl)
{
    if (inl == 0) {
        *outl = 0;
        return 1;
    }
    if (outsize < inl)
        return claes_raise(gcm->base.provider, CLAES_R_OUTPUT_TOO_SMALL, NULL);
    return step(gcm, out, outl, in, inl) ||
           claes_raise(gcm->base.provider, CLAES_R_OPERATION_FAILED, NULL);
}

/* The usual AAD and text go straight to the routine, with no frame to set up. */
static int gcm_update(void *cctx, unsigned char *out, size_t *outl, size_t outsize,
                      const unsigned char *in, size_t inl)
{
    struct gcm_context *gcm = cctx;
    if (inl - 1 >= outsize || inl >= gcm->base.stream.allowance || in == NULL ||
        gcm->record_is_next || claes_gcm_has_leftovers(gcm))
        return general_update(gcm, out, outl, outsize, in, inl);
    if (gcm->iv_state == GCM_IV_READY && claes_gcm_iv_bytes(gcm) == GCM_USUAL_IV)
        claes_gcm_begin(gcm);
    if (gcm->iv_state != GCM_IV_IN_USE ||
        !(out == NULL ? claes_gcm_is_plain_aad(gcm, inl)
                      : claes_gcm_is_plain_text(gcm, in, out, inl)))
        return general_update(gcm, out, outl, outsize, in, inl);
    *outl = inl;
    if (out == NULL)
        claes_gcm_run_aad(gcm, in, inl);
    else
        claes_gcm_run_text(gcm, in, out, inl);
    return 1;
}

static int gcm_final(void *cctx, unsigned char *out, size_t *outl, size_t outsize)
{
    struct gcm_context *gcm = cctx;
    (void)outsize;
    if (gcm->iv_state != GCM_IV_IN_USE || gcm->record_is_next)
        return step(gcm, out, outl, NULL, 0);
    *outl = 0;
    return finish(gcm);
}

static int gcm_cipher(void *cctx, unsigned char *out, size_t *outl, size_t outsize,
                      const unsigned char *in, size_t inl)
{
    struct gcm_context *gcm = cctx;
    if (outsize < inl)
        return claes_raise(gcm->base.provider, CLAES_R_OUTPUT_TOO_SMALL, NULL);
    if (!step(gcm, out, outl, in, inl))
        return 0;
    *outl = inl;
    return 1;
}

static bool refuse(const struct gcm_context *gcm, enum claes_reason reason, const OSSL_PARAM *param)
{
    return claes_raise(gcm->base.provider, reason, param->key);
}

static bool has_octets(const OSSL_PARAM *param)
{
    return param->data_type == OSSL_PARAM_OCTET_STRING && param->data != NULL;
}

static bool get_size(const struct gcm_context *gcm, OSSL_PARAM *param, size_t size)
{
    return OSSL_PARAM_set_size_t(param, size) || refuse(gcm, CLAES_R_PARAMETER_NOT_SET, param);
}

static bool has_made_tag(const struct gcm_context *gcm)
{
    return gcm->base.encrypting && gcm->tag_state == GCM_TAG_MADE && gcm->iv_state == GCM_IV_SPENT;
}

static bool get_tag(const struct gcm_context *gcm, OSSL_PARAM *param)
{
    size_t bytes = param->data != NULL ? param->data_size : GCM_BLOCK;
    if (!has_made_tag(gcm) || bytes == 0 || bytes > GCM_BLOCK)
        return refuse(gcm, CLAES_R_INVALID_TAG, param);
    return OSSL_PARAM_set_octet_string(param, gcm->tag, bytes) ||
           refuse(gcm, CLAES_R_PARAMETER_NOT_SET, param);
}

/* From OpenSSL 4 on, asking for an IV that encryption would draw draws it. */
static bool get_iv(struct gcm_context *gcm, OSSL_PARAM *param)
{
    size_t bytes = claes_gcm_iv_bytes(gcm);
    if (gcm->iv_state == GCM_IV_NONE &&
        !(OPENSSL_version_major() >= 4 && gcm->base.encrypting && !gcm->record_is_next &&
          bytes >= GCM_USUAL_IV && claes_gcm_draw_iv(gcm, 0)))
        return false;
    if (param->data != NULL && param->data_size < bytes)
        return refuse(gcm, CLAES_R_IV_LENGTH, param);
    return claes_param_set_octets(param, gcm->iv, bytes) ||
           refuse(gcm, CLAES_R_PARAMETER_NOT_SET, param);
}

static bool gcm_get_param(struct claes_context *context, OSSL_PARAM *param)
{
    struct gcm_context *gcm = (struct gcm_context *)context;
    if (claes_param_is(param, OSSL_CIPHER_PARAM_IVLEN))
        return get_size(gcm, param, claes_gcm_iv_bytes(gcm));
    if (claes_param_is(param, OSSL_CIPHER_PARAM_AEAD_TAG))
        return get_tag(gcm, param);
    if (claes_param_is(param, OSSL_CIPHER_PARAM_KEYLEN))
        return get_size(gcm, param, gcm->base.stream.cipher->algorithm->key_bytes);
    if (claes_param_is(param, OSSL_CIPHER_PARAM_AEAD_TLS1_AAD_PAD))
        return get_size(gcm, param, gcm->had_record ? GCM_BLOCK : 0);
    if (claes_param_is(param, OSSL_CIPHER_PARAM_AEAD_TLS1_GET_IV_GEN))
        return has_octets(param) && generate_iv(gcm, param->data, param->data_size);
    if (claes_param_is(param, OSSL_CIPHER_PARAM_AEAD_TAGLEN))
        return get_size(gcm, param, gcm->tag_bytes != 0 ? gcm->tag_bytes : GCM_BLOCK);
    if (claes_param_is(param, OSSL_CIPHER_PARAM_IV) ||
        claes_param_is(param, OSSL_CIPHER_PARAM_UPDATED_IV))
        return get_iv(gcm, param);
    if (claes_param_is(param, IV_GENERATED))
        return get_size(gcm, param, gcm->iv_is_random);
    return true;
}

static inline bool is_single(const OSSL_PARAM params[])
{
    return params != NULL && params[0].key != NULL && params[1].key == NULL;
}

static inline bool is_whole_tag(const OSSL_PARAM *param)
{
    return claes_param_is(param, OSSL_CIPHER_PARAM_AEAD_TAG) && has_octets(param) &&
           param->data_size == GCM_BLOCK;
}

/* What each message asks for takes no call. */
static int gcm_get(void *cctx, OSSL_PARAM params[])
{
    struct gcm_context *gcm = cctx;
    if (!is_single(params))
        return claes_context_get(gcm, params);
    if (claes_param_is(params, OSSL_CIPHER_PARAM_IVLEN) &&
        claes_param_put_size(params, claes_gcm_iv_bytes(gcm)))
        return 1;
    if (!is_whole_tag(params) || !has_made_tag(gcm))
        return claes_context_get(gcm, params);
    memcpy(params->data, gcm->tag, GCM_BLOCK);
    params->return_size = GCM_BLOCK;
    return 1;
}

static inline bool take_tag(struct gcm_context *gcm, const void *tag, size_t bytes)
{
    memcpy(gcm->tag, tag, bytes);
    gcm->tag_bytes = bytes;
    gcm->tag_state = GCM_TAG_GIVEN;
    return true;
}

static bool set_tag(struct gcm_context *gcm, const OSSL_PARAM *param)
{
    if (!has_octets(param) || param->data_size > GCM_BLOCK)
        return refuse(gcm, CLAES_R_BAD_PARAMETER, param);
    if (gcm->base.encrypting || param->data_size == 0)
        return refuse(gcm, CLAES_R_INVALID_TAG, param);
    return take_tag(gcm, param->data, param->data_size);
}

static bool set_iv_length(struct gcm_context *gcm, const OSSL_PARAM *param)
{
    size_t bytes;
    if (!OSSL_PARAM_get_size_t(param, &bytes))
        return refuse(gcm, CLAES_R_BAD_PARAMETER, param);
    if (bytes == 0 || bytes > GCM_LONGEST_IV)
        return refuse(gcm, CLAES_R_IV_LENGTH, param);
    if (bytes != claes_gcm_iv_bytes(gcm) && gcm->iv_state != GCM_IV_NONE)
        gcm->iv_state = GCM_IV_SPENT;
    gcm->iv_bytes = bytes;
    return true;
}

static bool gcm_set_param(struct claes_context *context, const OSSL_PARAM *param)
{
    struct gcm_context *gcm = (struct gcm_context *)context;
    if (claes_param_is(param, OSSL_CIPHER_PARAM_AEAD_TAG))
        return set_tag(gcm, param);
    if (claes_param_is(param, OSSL_CIPHER_PARAM_AEAD_IVLEN))
        return set_iv_length(gcm, param);
    if (claes_param_is(param, OSSL_CIPHER_PARAM_AEAD_TLS1_AAD)) {
        if (!has_octets(param))
            return refuse(gcm, CLAES_R_BAD_PARAMETER, param);
        return expect_record(gcm, param->data, param->data_size) ||
               refuse(gcm, CLAES_R_INVALID_AAD, param);
    }
    if (claes_param_is(param, OSSL_CIPHER_PARAM_AEAD_TLS1_IV_FIXED))
        return (has_octets(param) && start_generator(gcm, param->data, param->data_size)) ||
               refuse(gcm, CLAES_R_BAD_PARAMETER, param);
    if (claes_param_is(param, OSSL_CIPHER_PARAM_AEAD_TLS1_SET_IV_INV))
        return has_octets(param) && complete_iv(gcm, param->data, param->data_size);
    return true;
}

static int gcm_set(void *cctx, const OSSL_PARAM params[])
{
    struct gcm_context *gcm = cctx;
    if (!is_single(params) || !is_whole_tag(params) || gcm->base.encrypting)
        return claes_context_set(gcm, params);
    return take_tag(gcm, params->data, GCM_BLOCK);
}

static const OSSL_PARAM *gcm_gettable(void *cctx, void *provctx)
{
    static const OSSL_PARAM params[] = {
        OSSL_PARAM_size_t(OSSL_CIPHER_PARAM_IVLEN, NULL),
        OSSL_PARAM_size_t(OSSL_CIPHER_PARAM_KEYLEN, NULL),
        OSSL_PARAM_size_t(OSSL_CIPHER_PARAM_AEAD_TAGLEN, NULL),
        OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_IV, NULL, 0),
        OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_UPDATED_IV, NULL, 0),
        OSSL_PARAM_size_t(OSSL_CIPHER_PARAM_AEAD_TLS1_AAD_PAD, NULL),
        OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, NULL, 0),
        OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TLS1_GET_IV_GEN, NULL, 0),
        OSSL_PARAM_uint(IV_GENERATED, NULL),
        OSSL_PARAM_END,
    };
    (void)cctx;
    (void)provctx;
    return params;
}

static const OSSL_PARAM *gcm_settable(void *cctx, void *provctx)
{
    static const OSSL_PARAM params[] = {
        OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, NULL, 0),
        OSSL_PARAM_size_t(OSSL_CIPHER_PARAM_AEAD_IVLEN, NULL),
        OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TLS1_AAD, NULL, 0),
        OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TLS1_IV_FIXED, NULL, 0),
        OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TLS1_SET_IV_INV, NULL, 0),
        OSSL_PARAM_END,
    };
    (void)cctx;
    (void)provctx;
    return params;
}

const struct claes_context_type claes_gcm_context_type = {
    .context_bytes = sizeof(struct gcm_context),
    .evp_mode = EVP_CIPH_GCM_MODE,
    .any_length = true,
    .aead = true,
    .custom_iv = true,
    .init = claes_gcm_init,
    .update = gcm_update,
    .final = gcm_final,
    .cipher = gcm_cipher,
    .get = gcm_get,
    .set = gcm_set,
    .get_param = gcm_get_param,
    .set_param = gcm_set_param,
    .gettable = gcm_gettable,
    .settable = gcm_settable,
};
