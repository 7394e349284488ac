// build: clang -g -O0
// clang's DWARF leaves out an unused object, and states an alignment on the member alone.
#include <cstdio>

volatile int sink;
struct Guard { ~Guard() { sink = 1; } };
struct Three { long a, b, c; };
struct Wide { alignas(32) int n; };

int after_object(Guard unused, int n) { return n; }
int after_gap(Three three, Wide wide) { return three.a + wide.n; }

int main() {
    int n = after_object(Guard(), 9);
    std::printf("%d\n", n + after_gap({1, 2, 3}, {4}));
}
