// Tests of forks, signals and the limits of a process.

#include "calls.h"

// A signal that this thread blocks goes to any other that does not, and SIGTERM would end the process there.
static void signals_are_left_to_the_program(void) {
    sigset_t term, before;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &term, &before);
    REQUIRE(!sigismember(&before, SIGTERM));
    churn(open_bytes(CASEMENT_QUEUE, "q"));
    kill(getpid(), SIGTERM);
    REQUIRE(sigwaitinfo(&term, NULL) == SIGTERM);
}

// has_segment reports whether a mapping or a descriptor of this process leads into the segment's folder.
static bool has_segment(void) {
    char text[4096], *folder = strndup(segment_name, (size_t)(strrchr(segment_name, '/') - segment_name));
    bool found = false;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(text, sizeof text, maps))
        found |= strstr(text, folder) != NULL;
    DIR *descriptors = opendir("/proc/self/fd");
    for (struct dirent *d; (d = readdir(descriptors));) {
        memset(text, 0, sizeof text);
        found |= readlinkat(dirfd(descriptors), d->d_name, text, sizeof text - 1) > 0 && strstr(text, folder);
    }
    return found;
}

static int own_descriptor;

static void has_none_of_the_parents_handles(void) {
    casement_handle parents = segment;
    REQUIRE(!has_segment() && write(own_descriptor, "", 1) == 1);
    refused_by_all(parents, CASEMENT_FORKED);
    open_segment();
    push(open_bytes(CASEMENT_QUEUE, "q"), "from the child");
    refused_by_all(parents, CASEMENT_FORKED);
}

static void forked_child_opens_its_own(void) {
    casement_handle q = open_bytes(CASEMENT_QUEUE, "q"), closed;
    OK(casement_open_segment(segment_name, 0, &closed));
    OK(casement_close(closed));
    own_descriptor = fileno(fopen("/dev/null", "w")); // with the number that the closed segment had
    REQUIRE(has_segment());
    in_child(has_none_of_the_parents_handles);
    expect(q, "from the child");
    push(q, "the parent goes on");
}

static atomic_bool is_done;

static void *open_and_close(void *unused) {
    while (!is_done) {
        casement_handle h;
        OK(casement_open_segment(segment_name, 0, &h));
        usleep(500);
        OK(casement_close(h));
    }
    return unused;
}

static void has_no_mapping(void) {
    char text[4096];
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(text, sizeof text, maps))
        REQUIRE(!strstr(text, segment_name));
}

static void fork_during_an_open(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, open_and_close, NULL);
    for (int i = 0; i < 300; i++)
        in_child(has_no_mapping);
    is_done = true;
    pthread_join(thread, NULL);
}

static atomic_int rounds;

static void *keep_calling(void *q) {
    while (!is_done) {
        casement_message m;
        push_filled(*(casement_handle *)q, 'a', 5000); // of which pop makes garbage
        OK(casement_pop(*(casement_handle *)q, CASEMENT_FOREVER, NULL, 0, &m));
        OK(casement_close(m.handle));
        rounds++;
    }
    return NULL;
}

static int generations_left;

// descend uses its runtime's collector and its handler of faults, and forks while a thread is making calls.
static void descend(void) {
    open_segment();
    casement_handle q = open_bytes(CASEMENT_QUEUE, "q");
    pthread_t thread;
    rounds = 0;
    pthread_create(&thread, NULL, keep_calling, &q);
    while (rounds < 2000)
        usleep(1000);
    FAILS(casement_push(q, (void *)8, 1, 0), INVALID, "can be read");
    pid_t child = --generations_left > 0 ? fork() : -1;
    if (child == 0) {
        descend();
        _exit(0);
    }
    is_done = true;
    pthread_join(thread, NULL);
    int status = 0;
    REQUIRE(generations_left == 0 || (waitpid(child, &status, 0) == child && status == 0));
}

static void fork_beside_calls(void) {
    generations_left = 4;
    descend();
}

// There are more generations than the loader has names for copies. Each ends as its child begins, as a daemon's parent does.
static void fork_at_any_depth(void) {
    enum { DEPTH = 80 };
    int ended[2];
    REQUIRE(pipe(ended) == 0);
    for (int depth = 0; depth < DEPTH; depth++) {
        if (fork() != 0) {
            if (depth > 0)
                _exit(0);
            close(ended[1]);
            REQUIRE(read(ended[0], &(char){0}, 1) == 0 && len(open_bytes(CASEMENT_QUEUE, "q")) == DEPTH);
            return;
        }
        closefrom(ended[1] + 1);
        open_segment();
        push(open_bytes(CASEMENT_QUEUE, "q"), "a");
    }
    _exit(0);
}

static pthread_t forking_thread;

static void *outlive_forking_thread(void *unused) {
    (void)unused;
    pthread_join(forking_thread, NULL);
    generations_left = 1;
    descend();
    _exit(0);
}

static void *end_after_a_fork(void *unused) {
    open_segment();
    forking_thread = pthread_self();
    pid_t child = fork();
    if (child == 0) {
        open_segment(); // which unloads the parent's copy of the engine
        pthread_create(&(pthread_t){0}, NULL, outlive_forking_thread, NULL);
        return unused; // and so the destructors of its keys run
    }
    int status;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    return unused;
}

static void fork_on_a_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, end_after_a_fork, NULL);
    pthread_join(thread, NULL);
}

static void forking_thread_may_end(void) { in_child(fork_on_a_thread); }

static void *open_while_cancelled(void *unused) {
    pthread_cancel(pthread_self());
    open_segment();
    return unused;
}

static void cancelled_open_holds_off_no_fork(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, open_while_cancelled, NULL);
    pthread_join(thread, NULL);
    in_child(open_segment);
}

static void *grow(void *unused) {
    for (int i = 0; i < 20; i++) {
        open_segment();
        OK(casement_remove_segment(segment_name));
        push_filled(open_bytes(CASEMENT_QUEUE, "q"), 'a', 8 * MiB);
        OK(casement_close(segment));
    }
    is_done = true;
    return unused;
}

static void has_no_mapping_in_the_folder(void) {
    char text[4096];
    *strrchr((char *)segment_name, '/') = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(text, sizeof text, maps))
        REQUIRE(!strstr(text, segment_name));
}

// A file on a disk is mapped a second time as it grows. On a tmpfs this shows nothing.
static void fork_while_a_file_grows(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, grow, NULL);
    while (!is_done)
        in_child(has_no_mapping_in_the_folder);
    pthread_join(thread, NULL);
}

static void set_soft_limit(int resource, rlim_t limit) {
    struct rlimit both;
    getrlimit(resource, &both);
    both.rlim_cur = limit < both.rlim_max ? limit : both.rlim_max;
    REQUIRE(setrlimit(resource, &both) == 0);
}

static void keeps_the_limit_on_files(void) {
    struct rlimit limit;
    open_segment();
    REQUIRE(getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur == 256);
}

static void limit_on_files_stays(void) {
    set_soft_limit(RLIMIT_NOFILE, 4);
    FAILS(casement_open_segment(segment_name, MiB, &segment), FAILED, "too many open files");
    set_soft_limit(RLIMIT_NOFILE, 256);
    keeps_the_limit_on_files();
    in_child(keeps_the_limit_on_files);
}

static void cannot_copy_the_engine(void) { FAILS(casement_open_segment(segment_name, 0, &segment), FAILED, "ulimit -f"); }

static void limit_on_file_size_is_a_status(void) {
    set_soft_limit(RLIMIT_FSIZE, 2 * MiB);
    FAILS(casement_open_segment(segment_name, 4 * MiB, &segment), FAILED, "ulimit -f");
    OK(casement_open_segment(segment_name, 2 * MiB, &segment));
    in_child(cannot_copy_the_engine);
}

static rlim_t address_limit;

static void works_or_says_why(void) {
    set_soft_limit(RLIMIT_AS, address_limit);
    casement_status status = casement_open_segment(segment_name, 1024 * MiB, &segment);
    REQUIRE(status == CASEMENT_OK ? address_limit > 2048L * MiB : strstr(casement_error(), "ulimit -v") != NULL);
    REQUIRE(status == CASEMENT_OK || address_limit < 4096L * MiB);
    if (status == CASEMENT_OK)
        churn(open_bytes(CASEMENT_QUEUE, "q"));
}

static void limit_on_address_space_is_a_status(void) {
    for (address_limit = 100 * MiB; address_limit < 5000L * MiB; address_limit += 200 * MiB)
        in_child(works_or_says_why);
}

static void be_a_daemon(void) {
    int descriptor;
    closefrom(0);
    open_segment();
    casement_handle q = open_bytes(CASEMENT_QUEUE, "q");
    OK(casement_descriptor(q, &descriptor));
    push(q, "from the daemon");
    REQUIRE(poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, -1) == 1);
    for (int standard = 0; standard <= STDERR_FILENO; standard++)
        REQUIRE(dup(descriptor) == standard);
}

static void daemon_keeps_its_standard_descriptors(void) {
    in_child(be_a_daemon);
    expect(open_bytes(CASEMENT_QUEUE, "q"), "from the daemon");
}

static atomic_int signals_seen;

static void count_signal(int number) { signals_seen += number != 0; }

static void handlers_stay_the_programs(void) {
    signal(SIGURG, count_signal);
    signal(SIGPIPE, SIG_IGN);
    generations_left = 1;
    descend();
    REQUIRE(signals_seen == 0 && raise(SIGURG) == 0 && signals_seen == 1);
    REQUIRE(signal(SIGPIPE, SIG_DFL) == SIG_IGN);
}

static const struct test tests[] = {
    TEST(signals_are_left_to_the_program),
    TEST(forked_child_opens_its_own),
    TEST(fork_during_an_open),
    TEST(fork_beside_calls),
    TEST(fork_at_any_depth),
    TEST(forking_thread_may_end),
    TEST(daemon_keeps_its_standard_descriptors),
    TEST_UNOPENED(fork_while_a_file_grows),
    TEST_UNOPENED(cancelled_open_holds_off_no_fork),
    TEST_UNOPENED(limit_on_files_stays),
    TEST_UNOPENED(limit_on_file_size_is_a_status),
    TEST_UNOPENED(limit_on_address_space_is_a_status),
    TEST_UNOPENED(handlers_stay_the_programs),
    {0},
};

int main(int argc, char **argv) { return run_tests(tests, argc, argv); }
