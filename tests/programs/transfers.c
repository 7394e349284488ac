/* Moves blocks with the call that argv[1] names, while another thread keeps sending the process an ignored signal, and
   often takes it too. A third thread is at the other end, and whoever receives a block checks its bytes. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

enum { BYTES = 1 << 17, BLOCKS = 12, PAGE = 4096 };

static char sent[BYTES], received[BYTES];
static int ends[2], random_file, sent_file, wrong;
static const char *way;
static volatile int is_over;

static int is(const char *name) { return !strcmp(way, name); }
static int receives(void) { return is("recv") || is("recvmsg"); }

static void *keep_signalling(void *unused) {
    while (!is_over) {
        kill(getpid(), SIGWINCH);
        usleep(300);
    }
    return unused;
}

static void *serve(void *unused) {
    for (int block = 0; block < BLOCKS; block++) {
        for (long at = 0, moved; at < BYTES; at += moved) {
            long most = BYTES - at < 2 * PAGE ? BYTES - at : 2 * PAGE;
            moved = receives() ? write(ends[1], sent + at, most) : read(ends[1], received + at, most);
            if (moved <= 0) return unused;
        }
        wrong += !receives() && memcmp(sent, received, BYTES);
    }
    return unused;
}

static long move_block(void) {
    char *block = receives() || is("readv") ? received : sent;
    struct iovec pieces[] = {{block, 7}, {block, 0}, {block + 7, BYTES / 2}, {block + 7 + BYTES / 2, BYTES / 2 - 7}};
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = 4};
    if (is("write")) return write(ends[0], block, BYTES);
    if (is("writev")) return writev(ends[0], pieces, 4);
    if (is("send")) return send(ends[0], block, BYTES, 0);
    if (is("sendmsg")) return sendmsg(ends[0], &message, 0);
    if (is("sendfile")) return sendfile(ends[0], sent_file, &(off_t){0}, BYTES);
    if (is("recv")) return recv(ends[0], block, BYTES, MSG_WAITALL);
    if (is("recvmsg")) return recvmsg(ends[0], &message, MSG_WAITALL);
    return is("readv") ? readv(random_file, pieces, 4) : getrandom(block, BYTES, 0);
}

int main(int argc, char **argv) {
    pthread_t signaller, server;
    int cut = 0;
    way = argv[argc - 1];
    random_file = open("/dev/urandom", O_RDONLY);
    getrandom(sent, BYTES, 0);
    write(sent_file = memfd_create("block", 0), sent, BYTES);
    signal(SIGPIPE, SIG_IGN);
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &(int){PAGE}, sizeof(int));
    setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &(int){PAGE}, sizeof(int));
    pthread_create(&server, NULL, serve, NULL);
    /* With plain calls spared again, these are made from traps. */
    for (int turn = 0; turn < 500; turn++) getppid();
    pthread_create(&signaller, NULL, keep_signalling, NULL);
    for (int block = 0; block < BLOCKS; block++) {
        cut += move_block() != BYTES;
        wrong += receives() && memcmp(sent, received, BYTES);
    }
    is_over = 1;
    shutdown(ends[0], SHUT_RDWR);
    pthread_join(server, NULL);
    printf("%d short, %d wrong\n", cut, wrong);
}
