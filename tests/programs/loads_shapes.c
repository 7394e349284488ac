// Loads, calls and unloads the shapes library twice, so that it comes back at the same address.
#include <dlfcn.h>

int visit(const char *path, int side) {
    void *library = dlopen(path, RTLD_NOW);
    int (*area)(int, int) = dlsym(library, "area");
    int result = area(side, side);
    dlclose(library);
    return result;
}

int main(int argc, char **argv) {
    int first = visit(argv[1], 2);
    return first + visit(argv[1], 3);
}
