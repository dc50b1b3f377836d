/* A stand-in for libcuda.so.1 and libcufile.so.0, for tests. Its speed means nothing.
 *
 *   cc -shared -fPIC -pthread -o DIR/libcuda.so.1 cuda_mock.c
 *   ln -s libcuda.so.1 DIR/libcufile.so.0      (one file, so that both share their state)
 *   LD_LIBRARY_PATH=DIR feedbench ...
 *
 * It has one GPU, whose memory is malloc's. A copy to it happens only once its event has been
 * asked about a few times, so a buffer that is reused too early shows as wrong bytes. Calls
 * without a context, and copies from memory that is not pinned, fail; a leak aborts.
 * With CUDA_MOCK_CORRUPT set, each transfer to the GPU has one byte flipped.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK, INVALID_VALUE, OUT_OF_MEMORY, NOT_INITIALIZED };
enum { INVALID_DEVICE = 101, INVALID_CONTEXT = 201, NOT_READY = 600, CUFILE_INVALID_VALUE = 5022 };
enum kind { DEVICE, PINNED, REGISTERED };
enum { LOOKS_BEFORE_A_COPY = 3, BLOCK = 4096 };

struct range { struct range *next; enum kind kind; char *start; size_t len; };
struct copy { struct copy *next; char *to; const char *from; size_t len; };
struct stream { struct copy *first, *last; uint64_t begun, ended; };
struct event { struct stream *stream; uint64_t after; int looks; };
struct description { int type; union { int fd; void *handle; } file; const void *operations; };
typedef struct { int cufile, cuda; } status;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct range *ranges;
static _Atomic int initialized, retained, driver_is_open;
static __thread void *current;

#define NEED(condition, error) do { if (!(condition)) return error; } while (0)
#define NEED_CONTEXT NEED(current && retained, INVALID_CONTEXT)

static void remember(enum kind kind, void *start, size_t len) {
    struct range *range = malloc(sizeof *range);
    pthread_mutex_lock(&lock);
    *range = (struct range){ranges, kind, start, len};
    ranges = range;
    pthread_mutex_unlock(&lock);
}

static int forget(enum kind kind, const void *start) {
    pthread_mutex_lock(&lock);
    struct range **place = &ranges;
    while (*place && ((*place)->kind != kind || (*place)->start != start)) place = &(*place)->next;
    struct range *found = *place;
    if (found) *place = found->next;
    pthread_mutex_unlock(&lock);
    int was_known = found != NULL;
    free(found);
    return was_known;
}

/* The start of the range that holds these bytes, if one does. */
static char *holder(enum kind kind, const char *start, size_t len) {
    char *found = NULL;
    pthread_mutex_lock(&lock);
    for (struct range *range = ranges; range; range = range->next)
        if (range->kind == kind && start >= range->start && start + len <= range->start + range->len)
            found = range->start;
    pthread_mutex_unlock(&lock);
    return found;
}

static void arrive(char *to, const char *from, size_t len) {
    memcpy(to, from, len);
    if (getenv("CUDA_MOCK_LOG")) {
        FILE *log = fopen(getenv("CUDA_MOCK_LOG"), "a");
        fprintf(log, "%zu\n", len);
        fclose(log);
    }
    if (len && getenv("CUDA_MOCK_CORRUPT")) to[len / 2] ^= 1;
}

static void run_until(struct stream *stream, uint64_t count) {
    for (; stream->ended < count; stream->ended++) {
        struct copy *copy = stream->first;
        if (!holder(PINNED, copy->from, copy->len) || !holder(DEVICE, copy->to, copy->len)) abort();
        arrive(copy->to, copy->from, copy->len);
        stream->first = copy->next;
        free(copy);
    }
}

int cuInit(unsigned flags) { initialized = 1; return flags ? INVALID_VALUE : OK; }

int cuGetErrorName(int error, const char **name) {
    *name = error == INVALID_VALUE ? "CUDA_ERROR_INVALID_VALUE"
          : error == OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY"
          : error == INVALID_DEVICE ? "CUDA_ERROR_INVALID_DEVICE"
          : error == INVALID_CONTEXT ? "CUDA_ERROR_INVALID_CONTEXT" : NULL;
    return *name ? OK : INVALID_VALUE;
}

int cuDeviceGet(int *device, int ordinal) {
    NEED(initialized, NOT_INITIALIZED);
    *device = 0;
    return ordinal ? INVALID_DEVICE : OK;
}

static int tell(char *text, int len, int device, const char *answer) {
    snprintf(text, len, "%s", answer);
    return device ? INVALID_DEVICE : OK;
}

int cuDeviceGetName(char *text, int len, int device) { return tell(text, len, device, "Mock GPU"); }
int cuDeviceGetPCIBusId(char *text, int len, int device) { return tell(text, len, device, "0000:ff:00.0"); }

int cuDevicePrimaryCtxRetain(void **context, int device) {
    NEED(initialized && !device, INVALID_DEVICE);
    retained++;
    *context = &lock;
    return OK;
}

int cuDevicePrimaryCtxRelease_v2(int device) {
    NEED(retained && !device, INVALID_CONTEXT);
    if (--retained == 0 && (ranges || driver_is_open)) {
        fputs("cuda_mock: memory or cuFile outlived its context\n", stderr);
        abort();
    }
    return OK;
}

int cuCtxSetCurrent(void *context) {
    NEED(!context || (context == &lock && retained), INVALID_CONTEXT);
    current = context;
    return OK;
}

int cuMemAlloc_v2(uint64_t *address, size_t len) {
    NEED_CONTEXT;
    NEED(len, INVALID_VALUE);
    void *memory = malloc(len);
    NEED(memory, OUT_OF_MEMORY);
    remember(DEVICE, memory, len);
    *address = (uintptr_t)memory;
    return OK;
}

int cuMemFree_v2(uint64_t address) {
    NEED_CONTEXT;
    NEED(!holder(REGISTERED, (char *)address, 1) && forget(DEVICE, (void *)address), INVALID_VALUE);
    free((void *)address);
    return OK;
}

int cuMemHostRegister_v2(void *start, size_t len, unsigned flags) {
    NEED_CONTEXT;
    NEED(len && !flags && !holder(PINNED, start, 1), INVALID_VALUE);
    remember(PINNED, start, len);
    return OK;
}

int cuMemHostUnregister(void *start) {
    NEED_CONTEXT;
    return forget(PINNED, start) ? OK : INVALID_VALUE;
}

int cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t len, struct stream *stream) {
    NEED_CONTEXT;
    NEED(stream && holder(DEVICE, (char *)to, len) && holder(PINNED, from, len), INVALID_VALUE);
    struct copy *copy = malloc(sizeof *copy);
    *copy = (struct copy){NULL, (char *)to, from, len};
    *(stream->first ? &stream->last->next : &stream->first) = copy;
    stream->last = copy;
    stream->begun++;
    return OK;
}

int cuMemcpyDtoH_v2(void *to, uint64_t from, size_t len) {
    NEED_CONTEXT;
    NEED(holder(DEVICE, (char *)from, len), INVALID_VALUE);
    memcpy(to, (void *)from, len);
    return OK;
}

static int make(void **handle, size_t size) {
    NEED_CONTEXT;
    return (*handle = calloc(1, size)) ? OK : OUT_OF_MEMORY;
}

int cuStreamCreate(void **stream, unsigned flags) { return flags > 1 ? INVALID_VALUE : make(stream, sizeof(struct stream)); }
int cuStreamSynchronize(struct stream *stream) { NEED_CONTEXT; run_until(stream, stream->begun); return OK; }
int cuStreamDestroy_v2(struct stream *stream) { NEED_CONTEXT; run_until(stream, stream->begun); free(stream); return OK; }
int cuEventCreate(void **event, unsigned flags) { return flags > 7 ? INVALID_VALUE : make(event, sizeof(struct event)); }
int cuEventDestroy_v2(struct event *event) { NEED_CONTEXT; free(event); return OK; }

int cuEventRecord(struct event *event, struct stream *stream) {
    NEED_CONTEXT;
    *event = (struct event){stream, stream->begun, 0};
    return OK;
}

int cuEventQuery(struct event *event) {
    NEED_CONTEXT;
    NEED(event->stream, INVALID_VALUE);
    NEED(++event->looks >= LOOKS_BEFORE_A_COPY, NOT_READY);
    run_until(event->stream, event->after);
    return OK;
}

static status verdict(int holds) { return (status){holds ? 0 : CUFILE_INVALID_VALUE, 0}; }

status cuFileDriverOpen(void) { return verdict(driver_is_open = 1); }

status cuFileDriverClose_v2(void) {
    NEED(driver_is_open && retained, verdict(0));
    driver_is_open = 0;
    return verdict(1);
}

status cuFileBufRegister(void *start, size_t len, int flags) {
    NEED(!getenv("CUDA_MOCK_SMALL_BAR"), verdict(0));
    NEED(driver_is_open && current && !flags && holder(DEVICE, start, len), verdict(0));
    remember(REGISTERED, start, len);
    return verdict(1);
}

status cuFileBufDeregister(void *start) { return verdict(forget(REGISTERED, start)); }

status cuFileHandleRegister(int **handle, struct description *description) {
    int flags = fcntl(description->file.fd, F_GETFL);
    NEED(driver_is_open && description->type == 1 && flags >= 0 && flags & O_DIRECT, verdict(0));
    *handle = malloc(sizeof **handle);
    **handle = description->file.fd;
    return verdict(1);
}

void cuFileHandleDeregister(int *handle) {
    if (fcntl(*handle, F_GETFL) < 0) abort();
    free(handle);
}

ssize_t cuFileRead(int *handle, char *base, size_t len, off_t offset, off_t within) {
    NEED(current && holder(DEVICE, base + within, len) == base, -CUFILE_INVALID_VALUE);
    size_t skipped = offset % BLOCK, whole = (skipped + len + BLOCK - 1) / BLOCK * BLOCK;
    char *staged = aligned_alloc(BLOCK, whole);
    ssize_t got = pread(*handle, staged, whole, offset - skipped);
    if (got >= 0) {
        got = (size_t)got < skipped ? 0 : got - skipped;
        if ((size_t)got > len) got = len;
        arrive(base + within, staged + skipped, got);
    }
    free(staged);
    return got;
}
