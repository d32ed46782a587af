/* OpenSSL silently goes on without a file that it cannot read, and so without the system's policy.
 * The file is therefore never removed. Its name is its hash, so runs share it and none changes it.
 */
#include "tools/run/store.h"

#include "engine_core/settings.h"
#include "tools/common/messages.h"
#include "tools/run/overlay.h"

#include <errno.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { HASH_BYTES = 16, READABLE_FOLDER = 0755, READABLE_FILE = 0644, PRIVATE_FILE = 0600 };

/* Whether every user may pass through the absolute path `folder`. */
static bool all_can_reach(const char *folder)
{
    char path[PATH_MAX];
    struct stat status;

    if (realpath(folder, path) == NULL)
        return false;
    for (char *slash; (slash = strrchr(path, '/')) != NULL; *slash = '\0') {
        if (stat(path, &status) != 0 || (status.st_mode & S_IXOTH) == 0)
            return false;
    }
    return true;
}

/* A configuration names code to load, so nobody else may be able to replace it. Root's programs
 * often become another user, who must still be able to read it. Sets errno on failure. */
static bool prepare_folder(const char *folder, mode_t mode)
{
    struct stat status;

    if (mkdir(folder, mode) == 0 ? chmod(folder, mode) != 0 : errno != EEXIST)
        return false;
    if (lstat(folder, &status) != 0)
        return false;
    bool fit = S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
               (status.st_mode & (S_IWGRP | S_IWOTH)) == 0 &&
               (geteuid() != 0 || all_can_reach(folder));
    errno = EACCES;
    return fit;
}

/* Sets errno on failure. */
static bool write_file(const char *path, const struct claes_overlay *overlay)
{
    bool secret = overlay->copies_base && (overlay->base.st_mode & S_IROTH) == 0;
    char temporary[PATH_MAX + sizeof ".XXXXXX"];

    snprintf(temporary, sizeof temporary, "%s.XXXXXX", path);
    int file = mkstemp(temporary);
    if (file < 0)
        return false;
    /* systemd-tmpfiles spares a file with the sticky bit. */
    bool written = dprintf(file, "%s", overlay->text) >= 0 &&
                   fchmod(file, S_ISVTX | (secret ? PRIVATE_FILE : READABLE_FILE)) == 0;
    written = close(file) == 0 && written && rename(temporary, path) == 0;
    if (!written) {
        int error = errno;

        unlink(temporary);
        errno = error;
    }
    return written;
}

static bool export_from(const char *folder, const char *name, const struct claes_overlay *overlay)
{
    char path[PATH_MAX];

    errno = ENAMETOOLONG;
    return snprintf(path, sizeof path, "%s/%s.cnf", folder, name) < PATH_MAX &&
           write_file(path, overlay) && setenv("OPENSSL_CONF", path, 1) == 0;
}

/* Tries the cache's folder, then $TMPDIR, then /tmp. */
static bool store(const struct claes_overlay *overlay, const char *name)
{
    static const char *const unset[CLAES_SETTINGS];
    const char *parents[] = {secure_getenv("TMPDIR"), "/tmp"};
    struct claes_settings settings;
    struct claes_error err;
    char folder[PATH_MAX] = "";

    if (claes_settings_load(&settings, unset, &err) != CLAES_OK) {
        claes_complain("%s", err.text);
        return false;
    }
    if (settings.cache_dir[0] != '\0' && prepare_folder(settings.cache_dir, S_IRWXU) &&
        export_from(settings.cache_dir, name, overlay))
        return true;
    for (size_t i = 0; i < sizeof parents / sizeof parents[0]; i++) {
        if (parents[i] == NULL || parents[i][0] != '/')
            continue;
        snprintf(folder, sizeof folder, "%s/claes-%u", parents[i], (unsigned)geteuid());
        if (prepare_folder(folder, READABLE_FOLDER) && export_from(folder, name, overlay))
            return true;
    }
    claes_complain("cannot keep the configuration in %s: %s; set TMPDIR to another folder", folder,
                   strerror(errno));
    return false;
}

static bool hash_and_store(const struct claes_overlay *overlay)
{
    unsigned char hash[EVP_MAX_MD_SIZE];
    char name[2 * HASH_BYTES + 1];

    if (EVP_Q_digest(NULL, "SHA256", NULL, overlay->text, strlen(overlay->text), hash, NULL) &&
        OPENSSL_buf2hexstr_ex(name, sizeof name, NULL, hash, HASH_BYTES, '\0'))
        return store(overlay, name);
    claes_openssl_error("cannot name the configuration");
    return false;
}

bool claes_export_config(void)
{
    struct claes_overlay overlay;
    bool exported = claes_overlay_make(&overlay) && (!overlay.adds || hash_and_store(&overlay));

    free(overlay.text);
    return exported;
}
