int digits(int n) {
    if (n == 1) return 1;
    return 1 + digits(n / 10);
}

int main(void) {
    return digits(25);
}
