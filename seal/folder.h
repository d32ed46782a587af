/* libclaes: sealed folders. A sealed folder is flat: one manifest, and the parts of its files. Each
 * is a sealed file, and a part that is changed, missing, swapped or older is CLAES_SEAL_DAMAGED,
 * with a text that names the file. The rules at the top of seal.h hold here too. */
#ifndef CLAES_FOLDER_H
#define CLAES_FOLDER_H

#include "seal.h"

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

enum {
    CLAES_ENTRY_FOLDER = 1,
    CLAES_ENTRY_EXECUTABLE = 2,
    CLAES_ENTRY_PRIVATE = 4, /* It is unsealed for its owner alone. */
};

struct claes_folder_entry {
    const char *name; /* Relative, with single slashes, and no part that is "." or "..". */
    unsigned flags;
    uint64_t bytes;
};

/* Called on the calling thread, now and then and at the end, with bytes of plaintext. False
 * cancels. Wherever one is taken, it may be NULL. */
struct claes_folder_progress {
    bool (*progress)(void *object, uint64_t done, uint64_t total);
    void *object;
};

/* Reading. Opening authenticates the manifest. The sealer must outlive the folder. */
struct claes_folder;

enum claes_seal_status claes_folder_open(struct claes_sealer *sealer,
                                         const struct claes_secret *secret, const char *path,
                                         struct claes_folder **folder,
                                         struct claes_seal_error *error);

/* A sealed folder that a client fetches, as from object storage. Its object must outlive the
 * folder and its open files. */
struct claes_folder_store {
    /* Returns 0 or an errno value, which is ENOENT if there is no such name. */
    int (*open)(void *object, const char *name, struct claes_seal_input *input);
    void (*close)(void *object, const struct claes_seal_input *input);
    void *object;
};

enum claes_seal_status claes_folder_open_store(struct claes_sealer *sealer,
                                               const struct claes_secret *secret,
                                               const struct claes_folder_store *store,
                                               struct claes_folder **folder,
                                               struct claes_seal_error *error);

/* Takes NULL. */
void claes_folder_close(struct claes_folder *folder);

/* Entries are in the order of strcmp, so a folder comes before what it holds. A name lasts as long
 * as the folder. */
size_t claes_folder_count(const struct claes_folder *folder);
struct claes_folder_entry claes_folder_entry(const struct claes_folder *folder, size_t index);

/* Checks the header and size of each of the file's parts. The file may outlive the folder. */
enum claes_seal_status claes_folder_open_file(struct claes_folder *folder, const char *name,
                                              struct claes_sealed **file,
                                              struct claes_seal_error *error);

/* Whole folders. A failure or a kill leaves the target as it was, and after a success the result is
 * on the disk. */

/* Authenticates every byte. */
enum claes_seal_status claes_folder_verify(struct claes_folder *folder,
                                           const struct claes_folder_progress *progress,
                                           struct claes_seal_error *error);

/* `path` is new, or an empty folder. That gets the finished files one by one, so a kill at the very
 * end may leave it with only some. */
enum claes_seal_status claes_folder_unseal(struct claes_folder *folder, const char *path,
                                           const struct claes_folder_progress *progress,
                                           struct claes_seal_error *error);

/* With a NULL `path` it rewrites only the manifest, in place, so the data key stays. Otherwise it
 * seals everything afresh, to a path as for claes_folder_writer_open, or to the folder's own. */
enum claes_seal_status claes_folder_reseal(struct claes_folder *folder,
                                           const struct claes_secret *new_secret, const char *path,
                                           const struct claes_folder_progress *progress,
                                           struct claes_seal_error *error);

/* Writing. `path` is new, an empty folder, or a sealed folder that the secret opens. It changes
 * only in the commit. */
struct claes_folder_writer;

enum claes_seal_status claes_folder_writer_open(struct claes_sealer *sealer,
                                                const struct claes_secret *secret, const char *path,
                                                struct claes_folder_writer **writer,
                                                struct claes_seal_error *error);

/* Adds all that lies under `path`, and follows links to files. Other links, devices, FIFOs and
 * sockets are refused by name, and any change meanwhile fails the call. */
enum claes_seal_status claes_folder_add_tree(struct claes_folder_writer *writer, const char *path,
                                             const struct claes_folder_progress *progress,
                                             struct claes_seal_error *error);

/* A file that is being written. Part n takes its text from n * `part_bytes` on. */
struct claes_folder_file {
    size_t number, parts;
    uint64_t part_bytes;
};

#define CLAES_SIZE_UNKNOWN UINT64_MAX

/* Begins a file with no name. With CLAES_SIZE_UNKNOWN it has one part, of any size. */
enum claes_seal_status claes_folder_new_file(struct claes_folder_writer *writer, uint64_t bytes,
                                             struct claes_folder_file *file,
                                             struct claes_seal_error *error);

/* Parts may be sealed side by side. Each is finished and freed before the commit. */
enum claes_seal_status claes_folder_start_part(struct claes_folder_writer *writer,
                                               const struct claes_folder_file *file, size_t part,
                                               struct claes_sealing **sealing,
                                               struct claes_seal_error *error);

/* Names a file, or with NULL a folder. Folders above it need not be named. A file that gets no name
 * is dropped. */
enum claes_seal_status claes_folder_name(struct claes_folder_writer *writer, const char *name,
                                         unsigned flags, const struct claes_folder_file *file,
                                         struct claes_seal_error *error);

/* Opens a finished file before the commit, and reads it until then. Errors call it `name`. */
enum claes_seal_status claes_folder_read_back(struct claes_folder_writer *writer,
                                              const struct claes_folder_file *file,
                                              const char *name, struct claes_sealed **sealed,
                                              struct claes_seal_error *error);

/* Frees the room of a finished file that has no name, without waiting for the commit. */
enum claes_seal_status claes_folder_drop(struct claes_folder_writer *writer,
                                         const struct claes_folder_file *file,
                                         struct claes_seal_error *error);

/* Writes the manifest, and then removes the parts of any earlier version. It does not replace
 * files with nothing. */
enum claes_seal_status claes_folder_commit(struct claes_folder_writer *writer,
                                           struct claes_seal_error *error);

/* Takes NULL. Without a commit, what it has written is gone. */
void claes_folder_writer_close(struct claes_folder_writer *writer);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
