// Virtual calls, a cleanup that only an exception runs, std::thread and a global's constructor.
#include <functional>
#include <thread>

#define KEPT __attribute__((noinline))
#define FRAME(bytes) volatile char room[bytes]; room[one - 1] = 0
volatile int one = 1;

struct Shape {
    virtual int area() = 0;
    virtual void move() {}
    virtual void turn() {}
    virtual void flip() {}
    virtual int draw() { FRAME(60000); return room[0]; }
};
struct Named {
    virtual int name() { return 0; }
};
struct Square : Shape {
    int area() override { FRAME(1000); return room[0]; }
};
struct Circle : Named, Shape {
    int area() override { FRAME(9000); return room[0]; }
};
KEPT int measure(Shape &shape) { return shape.area() + 1; }

struct Guard {
    KEPT ~Guard() { FRAME(20000); }
};
KEPT void fail() { if (one) throw 1; }
KEPT void rescue() { FRAME(30000); }
KEPT void catches() {
    try { Guard guard; fail(); } catch (int) { rescue(); one = 1; }
}

struct Table {
    KEPT Table() { FRAME(5000); }
} table;

KEPT void work() { FRAME(7000); }

int main() {
    Square square;
    Circle circle;
    Shape *volatile shapes[] = {&square, &circle};
    // The call of `area` is not taken for one of this.
    std::function<int()> later = [&] { return measure(*shapes[one]); };
    later();
    catches();
    std::thread([] { work(); one = 1; }).join();
}
