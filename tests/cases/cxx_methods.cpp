// build: -g -O0
// Methods take `this` before their arguments, and their names come from declarations elsewhere in the DWARF.
#include <cstdio>
namespace ns {
struct Box {
    int width;
    explicit Box(int w) : width(w) {}
    virtual int area(int height) const;
    static int unit(int scale) { return scale; }
};
int Box::area(int height) const { return width * height * unit(1); }
int twice(int n) { return 2 * n; }
double twice(double x) { return 2 * x; }
}
int measure(const ns::Box &box) { return box.area(7); }
int main() {
    ns::Box box(6);
    int whole = ns::twice(measure(box));
    std::printf("%d %g\n", whole, ns::twice(1.25));
}
