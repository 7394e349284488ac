#include <string.h>

int admit(const char *typed) {
    int allowed = 0;
    char name[8];
    strcpy(name, typed);
    return allowed;
}

int main(void) {
    return admit("ABCDEFGHIJKLMNOPQRSTUVWXYZ");
}
