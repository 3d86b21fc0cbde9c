// Jobs pushes its arguments to the queue "jobs" of a segment. With none, it prints the queue's
// messages until the queue ends, and loses none if it is killed.
//
//     cc jobs.c -o jobs $(pkg-config --cflags --libs casement)
//     ./jobs demo '{"ID": 1, "Path": "a.txt"}'
//     ./jobs demo

#include <casement.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(casement_status status) {
    if (status != CASEMENT_OK) {
        fprintf(stderr, "jobs: %s\n", casement_error());
        exit(1);
    }
}

// open_jobs takes the queue with whatever type it has, or makes one of strings.
static casement_handle open_jobs(casement_handle segment) {
    casement_handle jobs;
    casement_status status = casement_open(segment, CASEMENT_QUEUE, "jobs", NULL, &jobs);
    if (status == CASEMENT_NOT_FOUND)
        status = casement_open(segment, CASEMENT_QUEUE, "jobs", &(casement_options){.type = CASEMENT_STRING}, &jobs);
    check(status);
    return jobs;
}

static void consume(casement_handle jobs) {
    for (;;) {
        casement_message job;
        casement_status status = casement_receive(jobs, CASEMENT_FOREVER, &job);
        if (status == CASEMENT_END)
            return;
        check(status);
        fwrite(job.data, 1, job.size, stdout);
        putchar('\n');
        if (fflush(stdout) != 0) {
            perror("jobs");
            exit(1); // without an ack, so another process gets the job
        }
        check(casement_ack(job.handle));
        check(casement_close(job.handle));
    }
}

int main(int argc, char **argv) {
    if (argc < 2) {
        fprintf(stderr, "usage: jobs SEGMENT [MESSAGE...]\n");
        return 2;
    }
    casement_handle segment;
    check(casement_open_segment(argv[1], 1 << 30, &segment));
    casement_handle jobs = open_jobs(segment);
    for (int i = 2; i < argc; i++)
        check(casement_push(jobs, argv[i], strlen(argv[i]), CASEMENT_FOREVER));
    if (argc == 2)
        consume(jobs);
    check(casement_close(segment));
    return 0;
}
