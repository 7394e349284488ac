// Mutual recursion: two functions take turns
#include <stdbool.h>
#include <stdio.h>

bool is_odd(int n);

bool is_even(int n) {
    if (n == 0) return true;
    return is_odd(n - 1);
}

bool is_odd(int n) {
    if (n == 0) return false;
    return is_even(n - 1);
}

int main(void) {
    printf("3 is %s\n", is_even(3) ? "even" : "odd");
    return 0;
}
