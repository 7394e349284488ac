// The smallest stack: main calls b, b calls a
int a(void) {
    return 1;
}

int b(void) {
    a();
    return 2;
}

int main(void) {
    b();
    return 0;
}
