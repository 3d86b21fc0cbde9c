// Loading the engine. Go's runtime does not survive fork, since the child has none of its threads. So a child
// abandons its parent's engine, and loads a copy of the file, which the dynamic linker takes for another library.

#include "loader.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))

// The first handle is far from the small numbers that a caller might pass by mistake.
#define FIRST_HANDLE ((casement_handle)1 << 40)

struct engine engine;

static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER; // only taken while forks are held off
static atomic_bool is_loaded;
static unsigned loads; // in this process and its ancestors
static void *copy;     // the library that the last load has made, unless that was the file itself
static pthread_key_t thread_key;

static casement_handle next_handle = FIRST_HANDLE;
static casement_handle first_own_handle = FIRST_HANDLE; // lower handles are the ancestors'

// The engine's file

// It is mapped as the loader starts. So the engine matches the loader, though the file may since have been replaced.
static struct {
    char path[PATH_MAX + 32];
    struct stat status;
    const void *bytes; // NULL after an error
    int error;
} file;

__attribute__((constructor)) static void map_file(void) {
    Dl_info loader;
    if (dladdr(&file, &loader) == 0 || realpath(loader.dli_fname, file.path) == NULL)
        strcpy(file.path, "/");
    strcpy(strrchr(file.path, '/'), "/libcasement-engine.so");
    int descriptor = open(file.path, O_RDONLY | O_CLOEXEC);
    void *bytes = MAP_FAILED;
    if (descriptor >= 0 && fstat(descriptor, &file.status) == 0)
        bytes = mmap(NULL, file.status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    file.error = errno;
    file.bytes = bytes == MAP_FAILED ? NULL : bytes;
    if (descriptor >= 0)
        close(descriptor);
}

static bool is_file_in_place(void) {
    struct stat now;
    return stat(file.path, &now) == 0 && now.st_dev == file.status.st_dev && now.st_ino == file.status.st_ino;
}

void block_file_size_signal(sigset_t *before) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &set, before);
}

void discard_file_size_signal(const sigset_t *before) {
    if (sigismember(before, SIGXFSZ))
        return;
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGXFSZ);
    sigtimedwait(&set, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

static bool write_at(int descriptor, const void *bytes, size_t size, off_t offset) {
    for (size_t done = 0; done < size;) {
        ssize_t n = pwrite(descriptor, (const char *)bytes + done, size - done, offset + done);
        if (n < 0 && errno != EINTR)
            return false;
        done += n > 0 ? n : 0;
    }
    return true;
}

// allow_unloading clears the flag by which Go keeps a library loaded. Each loaded engine takes some of the little
// thread-local storage that dlopen has, so a long line of descendants could not otherwise go on.
static bool allow_unloading(int descriptor) {
    const char *base = file.bytes;
    const ElfW(Ehdr) *header = file.bytes;
    const ElfW(Phdr) *segments = (const void *)(base + header->e_phoff);
    for (int i = 0; i < header->e_phnum; i++) {
        if (segments[i].p_type != PT_DYNAMIC)
            continue;
        for (const ElfW(Dyn) *entry = (const void *)(base + segments[i].p_offset); entry->d_tag != DT_NULL; entry++) {
            if (entry->d_tag != DT_FLAGS_1)
                continue;
            ElfW(Dyn) cleared = {DT_FLAGS_1, {entry->d_un.d_val & ~DF_1_NODELETE}};
            return write_at(descriptor, &cleared, sizeof cleared, (const char *)entry - base);
        }
    }
    return true;
}

// copy_file returns a descriptor, or -1 and errno.
static int copy_file(void) {
    enum { EXECUTABLE = 0x10 }; // MFD_EXEC, which Linux refuses before 6.3
    int descriptor = memfd_create("libcasement-engine", MFD_CLOEXEC | EXECUTABLE);
    if (descriptor < 0)
        descriptor = memfd_create("libcasement-engine", MFD_CLOEXEC);
    if (descriptor < 0)
        return -1;
    sigset_t mask;
    block_file_size_signal(&mask);
    bool is_written = write_at(descriptor, file.bytes, file.status.st_size, 0) && allow_unloading(descriptor);
    int error = errno;
    discard_file_size_signal(&mask);
    if (!is_written)
        close(descriptor);
    errno = error;
    return is_written ? descriptor : -1;
}

// Signals

// The runtime takes these signals as it starts. It needs the faults, and passes on the faults that are not its own.
static struct {
    int number;
    bool is_needed;
    struct sigaction programs, engines;
} signals[] = {
    {.number = SIGSEGV, .is_needed = true}, {.number = SIGBUS, .is_needed = true}, {.number = SIGFPE, .is_needed = true},
    {.number = SIGPIPE}, {.number = SIGURG},
};

// open_library starts the runtime. Its threads keep this thread's mask, so all signals are blocked
// meanwhile. Otherwise the kernel would give those threads the signals that the program takes by sigwait.
static void *open_library(const char *path) {
    sigset_t all, mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    for (size_t i = 0; i < LENGTH(signals); i++)
        sigaction(signals[i].number, NULL, &signals[i].programs);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    for (size_t i = 0; i < LENGTH(signals); i++)
        sigaction(signals[i].number, signals[i].is_needed ? NULL : &signals[i].programs, &signals[i].engines);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    return library;
}

// give_faults_back leaves any handler that the program has installed since.
static void give_faults_back(void) {
    for (size_t i = 0; i < LENGTH(signals); i++) {
        struct sigaction now;
        sigaction(signals[i].number, NULL, &now);
        if (signals[i].is_needed && now.sa_sigaction == signals[i].engines.sa_sigaction)
            sigaction(signals[i].number, &signals[i].programs, NULL);
    }
}

// Loading

// The runtime ends the process if it cannot reserve address space, or open its few descriptors.
static casement_status require_room(void) {
    const size_t address_space = (size_t)2 << 30;
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
        void *trial = mmap(NULL, address_space, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (trial == MAP_FAILED)
            return fail(CASEMENT_FAILED, "Go's runtime needs 2 GiB of address space, which the limit of %ju MiB (ulimit -v) does not leave",
                        (uintmax_t)limit.rlim_cur >> 20);
        munmap(trial, address_space);
    }
    int trials[6], error = 0;
    for (size_t i = 0; i < LENGTH(trials); i++) {
        trials[i] = open("/", O_PATH | O_CLOEXEC);
        error = trials[i] < 0 ? errno : error;
    }
    for (size_t i = 0; i < LENGTH(trials); i++)
        close(trials[i]);
    if (error == EMFILE || error == ENFILE)
        return fail(CASEMENT_FAILED, "starting Go's runtime: too many open files");
    return CASEMENT_OK;
}

// name_copy finds a path that no library has, since the linker would return the library of that path.
static bool name_copy(int descriptor, char *path, size_t size) {
    static const char slashes[] = "////////////////////////////////////////////////////////////////";
    for (int count = 1; count < (int)sizeof slashes; count++) {
        snprintf(path, size, "/proc/self/fd%.*s%d", count, slashes, descriptor);
        void *other = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
        if (other == NULL)
            return true;
        dlclose(other);
    }
    return false;
}

static casement_status open_engine(void **library) {
    if (file.bytes == NULL)
        return fail(CASEMENT_FAILED, "%s, which must lie beside libcasement: %s", file.path, strerror(file.error));
    if (loads == 0 && is_file_in_place()) {
        *library = open_library(file.path);
    } else {
        if (copy != NULL)
            dlclose(copy);
        copy = NULL;
        int descriptor = copy_file();
        if (descriptor < 0)
            return fail(CASEMENT_FAILED, "copying the %jd bytes of libcasement's engine for a forked child: %s%s",
                        (intmax_t)file.status.st_size, strerror(errno), errno == EFBIG ? " (ulimit -f)" : "");
        char path[256];
        bool is_named = name_copy(descriptor, path, sizeof path);
        *library = copy = is_named ? open_library(path) : NULL;
        close(descriptor);
        if (!is_named)
            return fail(CASEMENT_FAILED, "too many copies of libcasement's engine are loaded");
    }
    return *library != NULL ? CASEMENT_OK : fail(CASEMENT_FAILED, "loading libcasement's engine: %s", dlerror());
}

static casement_status start_engine(void) {
    static struct host host = {set_error, hold_off_forks, allow_forks, forget_descriptor, &next_handle};
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    void *library = NULL;
    casement_status status = require_room();
    if (status == CASEMENT_OK)
        status = open_engine(&library);
    if (status != CASEMENT_OK)
        return status;
    loads++;
#define FIND(name)                                     \
    if ((engine.name = dlsym(library, #name)) == NULL) \
        return fail(CASEMENT_FAILED, "%s is of another release than libcasement", file.path);
    ENGINE_CALLS(FIND)
    engine.goStart(&host, &thread_key); // which waits until the runtime has started
    setrlimit(RLIMIT_NOFILE, &files);   // that has raised the limit
    is_loaded = true;
    return CASEMENT_OK;
}

// Callers

// A thread that has returned to C keeps one of the runtime's processors for some milliseconds.
// So the engine is told how many threads call it.
static atomic_int callers;
static pthread_key_t caller_key; // its value is not NULL in a thread that has been counted

static void uncount_caller(void *unused) {
    (void)unused;
    callers--;
}

__attribute__((constructor)) static void make_caller_key(void) {
    if (pthread_key_create(&caller_key, uncount_caller) != 0)
        abort(); // as Go's runtime would, which needs a key too
}

static void count_caller(void) {
    if (pthread_getspecific(caller_key) == NULL && pthread_setspecific(caller_key, &callers) == 0)
        engine.goCountCallers(++callers);
}

// start_above_standard_descriptors keeps the runtime's descriptors from the numbers 0 to 2.
// A program that has closed those descriptors may still write to them.
static casement_status start_above_standard_descriptors(void) {
    int placeholders[STDERR_FILENO + 2], count = 0;
    do
        placeholders[count] = open("/", O_PATH | O_CLOEXEC);
    while (placeholders[count] >= 0 && placeholders[count++] < STDERR_FILENO);
    casement_status status = start_engine();
    while (count > 0)
        close(placeholders[--count]);
    return status;
}

casement_status load_engine(void) {
    pthread_mutex_lock(&loading);
    casement_status status = is_loaded ? CASEMENT_OK : start_above_standard_descriptors();
    pthread_mutex_unlock(&loading);
    if (status == CASEMENT_OK)
        count_caller();
    return status;
}

casement_status admit(casement_handle handle) {
    if (FIRST_HANDLE <= handle && handle < first_own_handle)
        return fail(CASEMENT_FORKED, "it belongs to the process from which this one was forked: open the segment again here");
    if (handle < FIRST_HANDLE || !is_loaded)
        return fail(CASEMENT_INVALID, "invalid argument: %#jx is not a handle", (uintmax_t)handle);
    count_caller();
    return CASEMENT_OK;
}

void abandon_engine(void) {
    if (!is_loaded)
        return;
    is_loaded = false;
    first_own_handle = next_handle;
    callers = 0;
    pthread_setspecific(caller_key, NULL);
    pthread_key_delete(thread_key);
    give_faults_back();
}
