// Loops over arrays, with few calls: a merge sort of argv[1] numbers.
#include <stdio.h>
#include <stdlib.h>

void merge(int *from, int *to, int low, int middle, int high) {
    int left = low, right = middle;
    for (int at = low; at < high; at++) {
        if (right >= high || (left < middle && from[left] <= from[right])) to[at] = from[left++];
        else to[at] = from[right++];
    }
    for (int at = low; at < high; at++) from[at] = to[at];
}

void sort(int *numbers, int *spare, int low, int high) {
    if (high - low < 2) return;
    int middle = (low + high) / 2;
    sort(numbers, spare, low, middle);
    sort(numbers, spare, middle, high);
    merge(numbers, spare, low, middle, high);
}

int main(int argc, char **argv) {
    int count = atoi(argv[1]);
    int *numbers = malloc(count * sizeof *numbers), *spare = malloc(count * sizeof *spare);
    unsigned seed = 1;
    for (int at = 0; at < count; at++) numbers[at] = (seed = seed * 1103515245 + 12345) >> 8;
    sort(numbers, spare, 0, count);
    printf("%d\n", numbers[count / 2]);
    return 0;
}
