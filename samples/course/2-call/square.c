int square(int x) {
    return x * x;
}

int main(void) {
    int area = square(5);
    return 0;
}
