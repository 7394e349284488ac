// A buffer overrun destroys the return address
// cflags: -fno-stack-protector
#include <stdio.h>
#include <string.h>

void greet(const char *name) {
    char buffer[8];
    strcpy(buffer, name);
    printf("hello, %.8s\n", buffer);
}

int main(void) {
    greet("Ada");
    greet("Augusta Ada King, Countess of Lovelace");
    return 0;
}
