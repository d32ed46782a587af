#include "tools/common/flags.h"

#include "tools/common/messages.h"

#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

bool claes_refuse_repeat(const char *flag)
{
    claes_usage_error("-%s is given twice, with different values; it takes one", flag);
    return false;
}

bool claes_store_once(const char *flag, const char **slot, const char *value)
{
    if (*slot != NULL && strcmp(*slot, value) != 0)
        return claes_refuse_repeat(flag);
    *slot = value;
    return true;
}

bool claes_refuse_stray(int index)
{
    claes_usage_error("argument %d is not a flag: name files with -in and -out, and quote values "
                      "that hold spaces",
                      index);
    return false;
}

static bool take(const struct claes_syntax *syntax, const struct claes_flag *flag)
{
    if (flag->value != NULL && syntax->last_counts)
        *flag->value = NULL;
    if (flag->value != NULL)
        return claes_store_once(flag->name, flag->value, optarg);
    if (flag->set != NULL)
        *flag->set = true;
    else
        claes_usage_error("%s", flag->refusal);
    return flag->set != NULL;
}

bool claes_parse_flags(const struct claes_syntax *syntax, int argc, char **argv, int *status)
{
    struct option options[CLAES_MOST_FLAGS + 2] = {{.name = "help", .val = 'h'}};
    char letters[sizeof "+:h" + 2 * CLAES_MOST_FLAGS] = "+:h";
    const struct claes_flag *flag_of[UCHAR_MAX + 1] = {NULL};

    for (int i = 0; i < CLAES_MOST_FLAGS && syntax->flags[i].name != NULL; i++) {
        const struct claes_flag *flag = &syntax->flags[i];
        /* Distinct values, or getopt would take a short form that fits several for the first. */
        options[i + 1] = (struct option){flag->name,
                                         flag->value != NULL ? required_argument
                                         : flag->set != NULL ? no_argument
                                                             : optional_argument,
                                         NULL, flag->letter != '\0' ? flag->letter : i + 1};
        flag_of[options[i + 1].val] = flag;
        if (flag->letter != '\0')
            memcpy(strchr(letters, '\0'), (char[]){flag->letter, ':'}, 2);
    }

    *status = CLAES_EXIT_USAGE;
    for (int found; (found = getopt_long_only(argc, argv, letters, options, NULL)) != -1;) {
        if (found == 'h') {
            fputs(syntax->help, stdout);
            *status = CLAES_EXIT_OK;
        } else if (flag_of[found] == NULL) {
            claes_option_error(found, argv);
        } else if (take(syntax, flag_of[found])) {
            continue;
        }
        return false;
    }
    if (optind == argc || (syntax->stray == NULL && !syntax->has_secrets))
        return true;
    if (syntax->has_secrets)
        return claes_refuse_stray(optind);
    claes_usage_error("unexpected argument '%s'%s", argv[optind], syntax->stray);
    return false;
}
