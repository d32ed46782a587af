/* An OpenCL layer that changes the process as drivers do, whenever it lists platforms or builds. */
#include <CL/cl_layer.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

atomic_uint rude_offences;
void *rude_offend(void *unused);

static cl_icd_dispatch driver;

static void need(int condition)
{
    if (!condition)
        abort();
}

static void take_signal(int number)
{
    (void)number;
}

__attribute__((constructor)) static void offend_at_load(void)
{
    if (getenv("RUDE_AT_LOAD") != NULL)
        need(signal(SIGUSR1, take_signal) != SIG_ERR);
}

void *rude_offend(void *unused)
{
    static char entry[] = "RUDE_PUT=2";
    static FILE *kept[64];
    int ends[2];

    /* Only a search that starts from this library finds it. */
    need(dlsym(RTLD_DEFAULT, "rude_offences") == &rude_offences);
    need(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = take_signal}, NULL) == 0);
    need(signal(SIGPIPE, SIG_IGN) != SIG_ERR);
    need(setenv("RUDE_SET", "1", 1) == 0 && setenv("RUDE_SET", "0", 0) == 0);
    need(putenv(entry) == 0 && unsetenv("RUDE_UNSET") == 0);
    const char *set = getenv("RUDE_SET"), *put = getenv("RUDE_PUT");
    need(set != NULL && strcmp(set, "1") == 0 && put != NULL && strcmp(put, "2") == 0);
    need(getenv("RUDE_UNSET") == NULL && getenv("RUDE") == NULL && getenv("PATH") != NULL);
    char *list = secure_getenv("RUDE_LIST");
    if (list != NULL)
        list[strcspn(list, ":")] = '\0';
    need(setlocale(LC_ALL, "C") != NULL && MB_CUR_MAX == 1);
    need(fegetexcept() == 0 && fesetround(FE_UPWARD) == 0);
    need(open("/dev/null", O_RDONLY) >= 0 && pipe(ends) == 0 && eventfd(0, 0) >= 0);
    need(socket(AF_UNIX, SOCK_DGRAM, 0) >= 0);
    need((kept[rude_offences++ % 64] = fopen("/dev/null", "r")) != NULL);
    return unused;
}

static void offend_on_two_threads(void)
{
    pthread_t thread;
    rude_offend(NULL);
    need(pthread_create(&thread, NULL, rude_offend, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static cl_int get_platforms(cl_uint room, cl_platform_id *platforms, cl_uint *count)
{
    offend_on_two_threads();
    return driver.clGetPlatformIDs(room, platforms, count);
}

static cl_int build(cl_program program, cl_uint count, const cl_device_id *devices,
                    const char *options, void (*notify)(cl_program, void *), void *argument)
{
    offend_on_two_threads();
    return driver.clBuildProgram(program, count, devices, options, notify, argument);
}

cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size, void *param_value,
                      size_t *param_value_size_ret)
{
    const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
    if (param_name != CL_LAYER_API_VERSION)
        return CL_INVALID_VALUE;
    if (param_value != NULL && param_value_size >= sizeof version)
        memcpy(param_value, &version, sizeof version);
    if (param_value_size_ret != NULL)
        *param_value_size_ret = sizeof version;
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
                   cl_uint *num_entries_ret, const cl_icd_dispatch **layer_dispatch_ret)
{
    static cl_icd_dispatch table;
    const cl_uint known = sizeof table / sizeof(void *);

    *num_entries_ret = num_entries < known ? num_entries : known;
    memcpy(&driver, target_dispatch, *num_entries_ret * sizeof(void *));
    table = driver;
    table.clGetPlatformIDs = get_platforms;
    table.clBuildProgram = build;
    *layer_dispatch_ret = &table;
    return CL_SUCCESS;
}
