// A shared library.
static int multiply(int a, int b) { return a * b; }

int area(int width, int height) { return multiply(width, height); }
