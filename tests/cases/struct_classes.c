// build: -g -O0
// Each eight bytes of a small struct pick their own kind of register; large and packed ones go in memory.
#include <stdio.h>
struct pair { long lo, hi; };
struct floats { float x, y, z; };
struct mixed { double weight; int id; };
struct nest { struct { short a, b; } inner; int list[3]; };
struct __attribute__((packed)) packed { short tag; long value; };
struct triple { long v[3]; };
struct pair swap(struct pair p) { return (struct pair){p.hi, p.lo}; }
struct floats rotate(struct floats f, float after) { return (struct floats){f.y, f.z, after}; }
struct mixed heavier(struct mixed m, int after) { return (struct mixed){m.weight + 1, after}; }
int total(struct nest n, int after) { return n.inner.b + n.list[2] + after; }
long unpack(struct packed p, int after) { return p.value + after; }
struct triple count(long from) { return (struct triple){{from, from + 1, from + 2}}; }
int main(void) {
    printf("%ld ", swap((struct pair){1, 2}).lo);
    printf("%g ", rotate((struct floats){1.5f, 2.5f, 3.5f}, 4.5f).z);
    printf("%d ", heavier((struct mixed){0.5, 6}, 7).id);
    printf("%d ", total((struct nest){{-1, -2}, {1, 2, 3}}, 9));
    printf("%ld ", unpack((struct packed){4, 50}, 6));
    printf("%ld\n", count(1).v[2]);
    return 0;
}
