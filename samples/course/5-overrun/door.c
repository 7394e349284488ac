#include <string.h>

const char *typed = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";

int admit(void) {
    int allowed = 0;
    char name[8];
    strcpy(name, typed);
    return allowed;
}

int main(void) {
    return admit();
}
