// A little over 10,000 source lines are executed, with a call in every few.
int mix(int total, int n) {
    int scaled = total * 31;
    return (scaled + n) % 1009;
}

int main(void) {
    int total = 0;
    for (int n = 0; n < 2020; n++) {
        total = mix(total, n);
    }
    return 0;
}
