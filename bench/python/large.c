// The rows c-get-1m and c-pop-1m: "large CALL SIDE SECONDS" prints a call's CPU time in nanoseconds, a Redis server's included.
// Each side puts the value into one buffer. The client of Redis speaks the protocol itself.

#define _GNU_SOURCE
#include <casement.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

enum { SIZE = 1 << 20, KEYS = 8 };

static char value[SIZE], buffer[SIZE + 64];
static bool is_pop;
static casement_handle object;
static int server = -1;
static clockid_t servers_clock;

static void require(bool condition, const char *what) {
    if (!condition) {
        fprintf(stderr, "%s has failed: %s\n", what, casement_error());
        exit(1);
    }
}

static double nanoseconds(clockid_t clock) {
    struct timespec t;
    clock_gettime(clock, &t);
    return t.tv_sec * 1e9 + t.tv_nsec;
}

static double cpu_time(void) { return nanoseconds(CLOCK_PROCESS_CPUTIME_ID) + (server < 0 ? 0 : nanoseconds(servers_clock)); }

static void put(char key) {
    if (server < 0) {
        require((is_pop ? casement_push(object, value, SIZE, 0) : casement_store(object, &key, 1, value, SIZE, 0)) == CASEMENT_OK, "put");
        return;
    }
    dprintf(server, "*3\r\n%s\r\n$1\r\n%c\r\n$%d\r\n", is_pop ? "$5\r\nRPUSH" : "$3\r\nSET", is_pop ? 'q' : key, SIZE);
    require(write(server, value, SIZE) == SIZE && write(server, "\r\n", 2) == 2 && read(server, buffer, 64) > 0, "put");
}

// get returns where the value lies.
static const char *get(char key) {
    casement_message m;
    size_t size;
    if (server >= 0) {
        const int head = sizeof "$1048576\r\n" - 1;
        dprintf(server, "*2\r\n%s\r\n$1\r\n%c\r\n", is_pop ? "$4\r\nLPOP" : "$3\r\nGET", is_pop ? 'q' : key);
        require(recv(server, buffer, head + SIZE + 2, MSG_WAITALL) == head + SIZE + 2, "get");
        return buffer + head;
    }
    require((is_pop ? casement_pop(object, 0, buffer, SIZE, &m) : casement_load_into(object, &key, 1, buffer, SIZE, &size)) == CASEMENT_OK, "get");
    return buffer;
}

static void connect_to_redis(void) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct ucred peer;
    snprintf(address.sun_path, sizeof address.sun_path, "%s", getenv("BENCH_REDIS"));
    server = socket(AF_UNIX, SOCK_STREAM, 0);
    require(connect(server, (struct sockaddr *)&address, sizeof address) == 0, "connect");
    require(getsockopt(server, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0, "getsockopt");
    require(clock_getcpuclockid(peer.pid, &servers_clock) == 0, "clock_getcpuclockid");
}

static void open_object(void) {
    char name[64];
    casement_handle segment;
    snprintf(name, sizeof name, "casement-bench-%d", getpid());
    require(casement_open_segment(name, 1 << 30, &segment) == CASEMENT_OK && casement_remove_segment(name) == CASEMENT_OK, "open");
    casement_options options = {.type = CASEMENT_BYTES};
    require(casement_open(segment, is_pop ? CASEMENT_QUEUE : CASEMENT_MAP, "o", &options, &object) == CASEMENT_OK, "open");
}

int main(int argc, char **argv) {
    require(argc == 4, "parsing the arguments");
    is_pop = strcmp(argv[1], "pop") == 0;
    memset(value, 'l', SIZE);
    strcmp(argv[2], "redis") == 0 ? connect_to_redis() : open_object();
    double spent = 0, deadline = nanoseconds(CLOCK_MONOTONIC) + atof(argv[3]) * 1e9;
    int turn = 0;
    for (; turn < 2 || nanoseconds(CLOCK_MONOTONIC) < deadline; turn++) { // the first is not timed
        for (char key = 'a'; key < 'a' + KEYS && (is_pop || turn == 0); key++)
            put(key);
        memset(buffer, 0, sizeof buffer);
        const char *got = NULL;
        double began = cpu_time();
        for (char key = 'a'; key < 'a' + KEYS; key++)
            got = get(key);
        spent += turn == 0 ? 0 : cpu_time() - began;
        require(memcmp(got, value, SIZE) == 0, "the comparison");
    }
    printf("%f\n", spent / (turn - 1) / KEYS);
}
