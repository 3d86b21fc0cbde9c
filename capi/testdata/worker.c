// The roles of kill_test.go, in C.

#include "check.h"

static casement_handle segment;

static casement_handle open_object(casement_kind kind, const char *name) {
    casement_handle object;
    OK(casement_open(segment, kind, name, NULL, &object));
    return object;
}

static void say(const char *line) {
    puts(line);
    fflush(stdout);
}

struct job {
    uint64_t producer, number;
    unsigned char body[200000];
};

enum { HEADER = offsetof(struct job, body) };

static size_t body_size(uint64_t number) { return (size_t[]){0, 100, 5000, 200000}[number % 4]; }

static void produce(const char *id) {
    casement_handle jobs = open_object(CASEMENT_QUEUE, "jobs"), pushed = open_object(CASEMENT_MAP, "pushed");
    static struct job job;
    say("ready");
    for (job.producer = strtoull(id, NULL, 10);; job.number++) {
        memset(job.body, (int)(job.number % 251), body_size(job.number));
        OK(casement_push(jobs, &job, HEADER + body_size(job.number), CASEMENT_FOREVER));
        char count[21];
        OK(casement_store(pushed, id, strlen(id), count, (size_t)sprintf(count, "%lu", job.number + 1), 0));
    }
}

static void consume(void) {
    casement_handle jobs = open_object(CASEMENT_QUEUE, "jobs"), done = open_object(CASEMENT_QUEUE, "done");
    casement_message m;
    casement_status status;
    say("ready");
    while ((status = casement_receive(jobs, CASEMENT_FOREVER, &m)) == CASEMENT_OK) {
        const struct job *job = m.data;
        REQUIRE(m.size == HEADER + body_size(job->number));
        for (size_t i = 0; i < m.size - HEADER; i++)
            REQUIRE(job->body[i] == job->number % 251);
        char text[100];
        int size = sprintf(text, "{\"Producer\":%lu,\"Number\":%lu,\"By\":\"C\"}", job->producer, job->number);
        OK(casement_push(done, text, (size_t)size, CASEMENT_FOREVER));
        OK(casement_ack(m.handle));
        OK(casement_close(m.handle));
    }
    REQUIRE(status == CASEMENT_END);
}

static void hold_and_fork(void) {
    casement_message m;
    OK(casement_receive(open_object(CASEMENT_QUEUE, "jobs"), CASEMENT_FOREVER, &m));
    if (fork() != 0)
        for (;;)
            pause();
    say("ready");
    if (getchar() != EOF)
        say("alive");
    _exit(0);
}

int main(int argc, char **argv) {
    REQUIRE(argc == 3);
    OK(casement_open_segment("/proc/self/fd/3", 0, &segment));
    if (strcmp(argv[1], "produce") == 0)
        produce(argv[2]);
    else if (strcmp(argv[1], "consume") == 0)
        consume();
    else
        hold_and_fork();
    return 0;
}
