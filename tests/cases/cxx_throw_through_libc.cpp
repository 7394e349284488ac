// build: -g -O0
// An exception leaves a callback through qsort's frames, and the catch block returns without another call.
#include <cstdio>
#include <cstdlib>
int refuse(const void *, const void *) { throw 7; }
void sort(int *cells) { std::qsort(cells, 2, sizeof *cells, refuse); }
int attempt() {
    int cells[2] = {2, 1};
    try {
        sort(cells);
    } catch (int code) {
        return code;
    }
    return 0;
}
int main() { std::printf("%d\n", attempt()); }
