// Frames with bytes that no variable has, each for another reason.
#include <alloca.h>
#include <string.h>

struct mixed { char tag; long count; short pair[2]; };

void stop(void *seen) { (void)seen; }

void aligned(void)
{
    int count = 3;
    char name[5];
    stop(name);
    stop(&count);
}

void padded(void)
{
    char tag = 'x';
    long wide = tag;
    stop(0);
}

double half(void) { stop(0); return 0.5; }
double spilled(double x) { return x * x + half(); }

void allocated(int size)
{
    char *block = alloca(size);
    strcpy(block, "hello");
    stop(block);
}

void structured(void)
{
    struct mixed item = {'a', 7, {1, 2}};
    int grid[2][50];
    grid[0][1] = 9;
    stop(&item);
    stop(grid);
}

int main(void)
{
    aligned();
    padded();
    spilled(3);
    allocated(40);
    structured();
    return 0;
}
