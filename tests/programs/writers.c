/* Lets libraries, the kernel and unusual instructions write its memory, and prints a line after each kind. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <immintrin.h>
#include <net/if.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

static unsigned char source[1 << 17], target[1 << 17];
static void *volatile escaped;

static void done(const char *kind, void *written) {
    escaped = written;
    dprintf(1, "%s\n", kind);
}

static int ascending(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

static void strings(void) {
    char text[64], word[16], *line = 0;
    int number, numbers[300];
    double real;
    size_t room = 0;
    strcpy(text, (char *)source);
    strcat(text, " 42 2.5");
    sscanf(text, "%15s %d %lf", word, &number, &real);
    snprintf(text, sizeof text, "%d %Lf %s", number, (long double)real, word);
    memcpy(numbers, source + 64, sizeof numbers);
    for (int i = 0; i < 300; i++) numbers[i] &= 0xffff;
    qsort(numbers, 300, sizeof *numbers, ascending);
    getline(&line, &room, fmemopen(source + 16, 5000, "r"));
    done("strings", numbers);
    /* The replay does not know these characters, but must know what follows from them. */
    for (char *letter = getenv("PATH"); *letter; letter++) target[60000 + *letter]++;
    done("the environment", target);
}

static void blocks(void) {
    size_t at = 0;
    for (volatile size_t size = 0; size < 200; at += 2 * size++ + 3) {
        memset(target + at, size, size);
        memcpy(target + at + size + 1, source + size, size);
    }
    done("small blocks", target);
    for (volatile size_t size = 200; size < sizeof target / 2 - 99; size += size / 2 + 1) {
        memset(target + 3, size, size);
        memcpy(target + sizeof target / 2 + 1, source + 7, size);
        memmove(source + 99, source + 66, size);
        memmove(source + 65, source + 90, size);
        done("large blocks", target);
    }
}

static void heap(void) {
    char *block = 0;
    for (size_t size = 24; size < 3 << 20; size *= 3) {
        block = realloc(block, size);
        escaped = calloc(size / 8, 1);
        memcpy(block + size - 20, source + size % 1000, 20);
    }
    done("realloc", block);
    free(realloc(block, 200000));
    char *pages = mmap(0, 4 << 12, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(pages, 7, 4 << 12);
    madvise(pages + 4096, 4096, MADV_DONTNEED);
    done("madvise", mremap(pages, 4 << 12, 64 << 12, MREMAP_MAYMOVE));
}

static void kernel(void) {
    int ends[2], waiting, status;
    char first[5], second[40], control[64], name[16];
    struct iovec parts[] = {{first, sizeof first}, {second, sizeof second}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2, .msg_control = control, .msg_controllen = 64};
    struct stat about;
    struct termios terminal;
    struct timespec now;
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    setsockopt(ends[0], SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int));
    write(ends[1], source + 200, 20000);
    struct pollfd ready = {ends[0], POLLIN};
    poll(&ready, 1, -1);
    ioctl(ends[0], FIONREAD, &waiting);
    read(ends[0], name, sizeof name);
    readv(ends[0], parts, 2);
    done("readv", parts);
    recvmsg(ends[0], &message, 0);
    recv(ends[0], target, 19000, 0);
    fstat(ends[0], &about);
    tcgetattr(1, &terminal);
    clock_gettime(CLOCK_REALTIME, &now);
    if (!vfork()) _exit(waiting = 3);
    wait(&status);
    done("recvmsg", &message);
    struct ifconf interfaces = {400, {(char *)target + 50000}};
    memset(interfaces.ifc_buf, 9, 400);
    ioctl(ends[0], SIOCGIFCONF, &interfaces);
    done("a buffer behind an ioctl's argument", &interfaces);
}

static void *hold(void *mutex) { return (void *)(long)pthread_mutex_lock(mutex); }

static void thread_ends(void) {
    static pthread_mutex_t mutex;
    pthread_mutexattr_t robust;
    pthread_t thread;
    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&mutex, &robust);
    pthread_create(&thread, 0, hold, &mutex);
    pthread_join(thread, 0);
    done("a mutex whose owner has died", &mutex);
}

static void instructions(void) {
    volatile long double real = 1;
    _Alignas(64) unsigned char state[512];
    _Alignas(16) long words[8] = {0};
    void *to = target + 900, *from = source + 900;
    long count = 100, *self = words + 7;
    real /= 3;
    __atomic_fetch_add(words, 5, __ATOMIC_SEQ_CST);
    __atomic_compare_exchange_n(words + 1, &(long){0}, 9, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    __asm__ volatile("xchg %0, (%0)" : "+r"(self)::"memory");
    __asm__ volatile("lock cmpxchg16b (%0)" ::"S"(words + 2), "a"(0L), "d"(0L), "b"(1L), "c"(2L) : "memory");
    __asm__ volatile("btsq %1, (%0)" ::"r"(words), "r"(300L) : "memory");
    __asm__ volatile("std; rep movsw; cld" : "+D"(to), "+S"(from), "+c"(count)::"memory");
    __asm__ volatile("fxsave %0; fnstenv 40(%1); fldenv 40(%1)" : "=m"(state) : "r"(target) : "memory");
    _mm_maskmoveu_si128(_mm_set1_epi8(5), _mm_set1_epi16(0x80), (char *)target + 2000);
    _mm_stream_si32((int *)target, 77);
    done("instructions", state);
}

__attribute__((target("avx2"))) static void avx2(void) {
    _mm256_maskstore_epi32((int *)target, _mm256_set1_epi64x(1L << 63), _mm256_loadu_si256((void *)source));
    _mm256_storeu_si256((void *)(target + 77), _mm256_loadu_si256((void *)(source + 500)));
    done("avx2", target);
}

__attribute__((target("avx512bw"))) static void avx512(void) {
    __m512i bytes = _mm512_loadu_si512(source + 300);
    _mm512_mask_storeu_epi8(target + 1, 0xf0f0123400ff8001, bytes);
    _mm512_mask_storeu_epi64(target + 100, 0xa5, bytes);
    _mm512_mask_compressstoreu_epi32(target + 200, 0x9137, bytes);
    _mm512_mask_cvtepi32_storeu_epi8(target + 300, 0x7ffe, bytes);
    _mm512_mask_i32scatter_epi32(target + 5000, 0xfffe, _mm512_srai_epi32(bytes, 22), bytes, 4);
    _mm512_i64scatter_epi64(target + 20000, _mm512_srai_epi64(bytes, 54), bytes, 8);
    done("avx512", target);
}

int main(void) {
    for (unsigned i = 0, state = 1; i < 6000; i++) source[i] = (state = state * 69069 + 1) >> 24;
    strcpy((char *)source, "word");
    strings();
    blocks();
    heap();
    kernel();
    thread_ends();
    instructions();
    if (__builtin_cpu_supports("avx2")) avx2();
    if (__builtin_cpu_supports("avx512bw")) avx512();
    done("end", 0);
}
