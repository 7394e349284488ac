// A leaf keeps its locals below rsp
#include <stdio.h>

int area(int width, int height) {
    int product = width * height;
    return product;
}

int main(void) {
    int result = area(6, 7);
    printf("%d\n", result);
    return 0;
}
