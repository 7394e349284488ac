// Each of argv[1] turns executes five source lines, with one call.
#include <stdlib.h>

int mix(int total, int n) {
    int scaled = total * 31;
    return (scaled + n) % 1009;
}

int main(int argc, char **argv) {
    int total = 0, turns = atoi(argv[1]);
    for (int n = 0; n < turns; n++) {
        total = mix(total, n);
    }
    return 0;
}
