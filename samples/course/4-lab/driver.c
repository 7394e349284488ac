// Tries a student's sum(), and exits with the number of wrong answers.
#include <stdio.h>

long sum(const long *numbers, long count);

long square(long x) {
    return x * x;
}

int main(void) {
    const long numbers[] = {3, 1, 4, 1, 5};
    const long sums[] = {0, 9, 10, 26, 27, 52};
    int wrong = 0;
    for (long count = 0; count <= 5; count++) {
        long answer = sum(numbers, count);
        printf("%ld numbers: %ld, %s\n", count, answer, answer == sums[count] ? "right" : "wrong");
        wrong += answer != sums[count];
    }
    return wrong;
}
