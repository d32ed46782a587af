#include "tools/run/overlay.h"

#include "tools/common/messages.h"
#include "tools/run/sample.h"

#include <ctype.h>
#include <errno.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* OpenSSL runs an init section's lines in order, and stops at one that fails. So lines BEFORE the
 * base give way to whatever it says, even after it is edited, and a claes that fails to load AFTER
 * it takes none of its policy along. */
enum part { BEFORE, AFTER, PARTS };

struct writer {
    const struct claes_config *base;
    FILE *parts[PARTS];
    const char *prefix; /* Of the sections made for the init section at hand. */
    bool needs_module;  /* A provider list names the new section for claes. */
    bool loads_first;   /* That list comes BEFORE the base. */
};

struct name {
    char text[CLAES_NAME_BYTES];
};

/* A name for a new section. */
static struct name unused_name(const struct claes_config *base, const char *prefix,
                               const char *topic)
{
    struct name name;

    snprintf(name.text, sizeof name.text, "%s_%s", prefix, topic);
    for (unsigned n = 2; claes_config_has_section(base, name.text); n++)
        snprintf(name.text, sizeof name.text, "%s_%s_%u", prefix, topic, n);
    return name;
}

static void put_header(FILE *stream, const char *section)
{
    fputs("\n[", stream);
    for (const char *c = section; *c != '\0'; c++) {
        if (!isalnum((unsigned char)*c) && *c != '_')
            fputc('\\', stream);
        fputc(*c, stream);
    }
    fputs("]\n", stream);
}

/* Writes `text` so that OpenSSL reads it back unchanged. */
static void put_quoted(FILE *stream, const char *text)
{
    fputc('"', stream);
    for (const char *c = text; *c != '\0'; c++) {
        if (*c == '\n' || *c == '\r')
            fprintf(stream, "\"\\%c\"", *c == '\n' ? 'n' : 'r'); /* Escapes work outside quotes. */
        else
            fprintf(stream, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
    }
    fputc('"', stream);
}

/* Has `init` run `module` once more, on a new section. Returns the stream for that section. */
static FILE *add_module(struct writer *writer, enum part part, const char *init, const char *module)
{
    struct name section = unused_name(writer->base, writer->prefix, module);
    FILE *stream = writer->parts[part];

    put_header(stream, init);
    fprintf(stream, "%s.%s = %s\n", module, section.text, section.text);
    put_header(stream, section.text);
    return stream;
}

static void prefer_claes(struct writer *writer, const char *init, const char *properties)
{
    FILE *stream = add_module(writer, properties != NULL ? AFTER : BEFORE, init, "alg_section");

    fputs("default_properties = ", stream);
    if (properties != NULL && properties[strspn(properties, " \t")] != '\0') {
        put_quoted(stream, properties);
        fputc(',', stream);
    }
    fputs("?provider=claes\n", stream);
}

static void activate_claes(struct writer *writer, const char *init,
                           const struct claes_policy *policy)
{
    const CONF_VALUE *listed = claes_config_provider(writer->base, init, "claes");

    if (listed == NULL) {
        /* A query has room for one `provider` clause. Among equals, the first loaded is chosen. */
        bool first = policy->clause == CLAES_CLAUSE_ALLOWS;

        FILE *stream = add_module(writer, first ? BEFORE : AFTER, init, "providers");
        const char *section = writer->base->section; /* Node.js shares the others' settings. */
        struct name made = unused_name(writer->base, "claes", "sect");

        fputs("claes = ", stream);
        put_quoted(stream, section != NULL ? section : made.text);
        fputc('\n', stream);
        writer->needs_module = section == NULL;
        writer->loads_first |= first;
    } else if (!claes_config_activates(writer->base, listed->value)) {
        put_header(writer->parts[AFTER], listed->value);
        fputs("activate = 1\n", writer->parts[AFTER]);
    }
}

/* OpenSSL loads the default provider by itself only while no other is activated. */
static void activate_default(struct writer *writer, const char *init)
{
    struct name section = unused_name(writer->base, writer->prefix, "default");
    struct writer own = *writer;

    own.prefix = section.text;
    fprintf(add_module(&own, AFTER, init, "providers"), "default = %s\n\n[%s]\nactivate = 1\n",
            section.text, section.text);
}

/* Returns false, having said why, where the section's policy rules claes out. */
static bool extend(struct writer *writer, const char *init, const char *key)
{
    struct claes_policy policy = claes_config_policy(writer->base, init);

    if (policy.fips != NULL) {
        claes_warn("claes stands aside, as it is not FIPS-validated: under `%s` in %s, %s", key,
                   writer->base->path, policy.fips);
        return false;
    }
    if (policy.clause == CLAES_CLAUSE_EXCLUDES) {
        claes_warn("claes stands aside: under `%s` in %s, `default_properties = %s` rules it out",
                   key, writer->base->path, policy.properties);
        return false;
    }
    if (policy.clause == CLAES_CLAUSE_NONE)
        prefer_claes(writer, init, policy.properties);
    /* The generator's own `provider` clause would override one about another provider. */
    if (policy.clause != CLAES_CLAUSE_ALLOWS &&
        claes_config_module_value(writer->base, init, "random", "properties") == NULL)
        fputs("properties = provider!=claes\n", add_module(writer, BEFORE, init, "random"));
    if (!policy.activates_others)
        activate_default(writer, init);
    activate_claes(writer, init, &policy);
    return true;
}

/* Extends the init section that the top-level `key` names, or a new one. */
static bool extend_key(struct writer *writer, const char *key, const char *prefix)
{
    const char *init = claes_config_get(writer->base, "default", key);
    struct name made = unused_name(writer->base, prefix, "init");

    writer->prefix = prefix;
    if (init == NULL)
        fprintf(writer->parts[BEFORE], "\n[default]\n%s = %s\n", key, made.text);
    return extend(writer, init != NULL ? init : made.text, key);
}

static bool put_claes_section(struct writer *writer)
{
    struct claes_config sample;
    FILE *stream = writer->parts[AFTER];
    char standard[PATH_MAX];

    claes_sample_read(&sample);
    snprintf(standard, sizeof standard, "%s/claes.so", OPENSSL_info(OPENSSL_INFO_MODULES_DIR));
    const char *module = claes_config_get(&sample, sample.section, "module");
    if (module == NULL)
        module = standard;

    bool found = access(module, R_OK) == 0;
    if (!found)
        claes_complain("cannot open the module %s: %s", module, strerror(errno));
    put_header(stream, unused_name(writer->base, "claes", "sect").text);
    fputs("module = ", stream);
    put_quoted(stream, module);
    fprintf(stream, "\nactivate = 1\n%s", writer->loads_first ? "soft_load = 1\n" : "");
    claes_config_free(&sample);
    return found;
}

static bool write_parts(struct writer *writer)
{
    const char *node = claes_config_get(writer->base, "default", "nodejs_conf");
    const char *init = writer->base->init_section;

    if (!extend_key(writer, "openssl_conf", "claes"))
        return true;
    /* Node.js reads only `nodejs_conf`, so it gains claes and none of the other programs' lines. */
    if (node == NULL || init == NULL || strcmp(node, init) != 0)
        (void)extend_key(writer, "nodejs_conf", "claes_nodejs");
    return !writer->needs_module || put_claes_section(writer);
}

/* OpenSSL skips a byte order mark only in the outermost file, so a base with one is copied. */
static bool copy_if_marked(FILE *stream, const char *path)
{
    FILE *file = fopen(path, "re");
    char mark[3];

    if (file == NULL)
        return false;
    bool marked = fread(mark, sizeof mark, 1, file) == 1 && memcmp(mark, "\xEF\xBB\xBF", 3) == 0;
    for (int c; marked && (c = getc(file)) != EOF;)
        fputc(c, stream);
    fclose(file);
    return marked;
}

/* `path` is the base's absolute path, or "" where there is none. */
static bool join(struct claes_overlay *overlay, const char *path, char *const parts[PARTS])
{
    size_t bytes;
    FILE *stream = open_memstream(&overlay->text, &bytes);

    if (stream == NULL)
        return false;
    fprintf(stream,
            "# Made by `claes config`: the configuration that was in force, plus claes.\n%s",
            parts[BEFORE]);
    fputs("\n[default]\n", stream);
    overlay->copies_base = copy_if_marked(stream, path);
    if (!overlay->copies_base && path[0] != '\0') {
        fputs(".include ", stream);
        put_quoted(stream, path);
    }
    fputs("\n\n[" CLAES_ORIGIN_SECTION "]\n" CLAES_ORIGIN_KEY " = ", stream);
    put_quoted(stream, path);
    fprintf(stream, "\n%s", parts[AFTER]);
    return fclose(stream) == 0;
}

static bool compose(struct claes_overlay *overlay, const struct claes_config *base,
                    const char *path)
{
    struct writer writer = {.base = base};
    char *parts[PARTS] = {NULL};
    size_t bytes[PARTS] = {0};
    bool has_memory = true;

    for (enum part part = BEFORE; part < PARTS; part++) {
        writer.parts[part] = open_memstream(&parts[part], &bytes[part]);
        has_memory &= writer.parts[part] != NULL;
    }
    bool written = has_memory && write_parts(&writer);
    for (enum part part = BEFORE; part < PARTS; part++)
        has_memory &= writer.parts[part] != NULL && fclose(writer.parts[part]) == 0;
    overlay->adds = bytes[BEFORE] + bytes[AFTER] != 0;
    if (written && has_memory)
        has_memory = join(overlay, path, parts);
    if (!has_memory)
        claes_complain("out of memory");
    free(parts[BEFORE]);
    free(parts[AFTER]);
    return written && has_memory;
}

/* Sets `path` to the absolute path of the file in force, or to "" where there is none. Links stay
 * as they are, since a system may switch its policy by one. */
static bool find_base(char path[PATH_MAX], struct stat *status)
{
    char *name = CONF_get1_default_config_file();
    char folder[PATH_MAX] = "";
    bool found = true;

    path[0] = '\0';
    if (name == NULL || name[0] == '\0') {
        OPENSSL_free(name);
        return true;
    }
    if (stat(name, status) != 0 || (name[0] != '/' && getcwd(folder, sizeof folder) == NULL)) {
        found = errno == ENOENT;
        if (!found)
            claes_complain("cannot read %s: %s", name, strerror(errno));
        else if (secure_getenv("OPENSSL_CONF") != NULL)
            claes_warn("OPENSSL_CONF names %s, which does not exist", name);
    } else if (S_ISFIFO(status->st_mode) || S_ISDIR(status->st_mode)) {
        found = false;
        claes_complain("%s is a pipe or a folder, not a configuration file", name);
    } else if (snprintf(path, PATH_MAX, "%s%s%s", folder, folder[0] != '\0' ? "/" : "", name) >=
               PATH_MAX) {
        found = false;
        claes_complain("the path of %s is too long", name);
    }
    OPENSSL_free(name);
    return found;
}

bool claes_overlay_make(struct claes_overlay *overlay)
{
    struct claes_config base = {0};
    char path[PATH_MAX];

    *overlay = (struct claes_overlay){0};
    if (!find_base(path, &overlay->base))
        return false;
    if (path[0] != '\0') {
        claes_config_read(&base, path);
        if (base.conf == NULL) {
            claes_openssl_error("cannot read %s", path);
            return false;
        }
    }
    bool made = compose(overlay, &base, path);
    claes_config_free(&base);
    return made;
}
