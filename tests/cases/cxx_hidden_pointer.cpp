// build: -g -O0
// A small class with a destructor travels by hidden pointer, both ways, and shifts the other arguments.
#include <cstdio>
struct Handle {
    int id;
    ~Handle() { std::printf("close %d\n", id); }
};
struct Plain { int id; };
Handle open(int id, int offset) { return Handle{id + offset}; }
int use(Handle handle, int factor) { return handle.id * factor; }
Plain copy(Plain plain, int offset) { return Plain{plain.id + offset}; }
int main() {
    int used = use(open(3, 4), 6);
    std::printf("%d %d\n", used, copy(Plain{1}, 2).id);
}
