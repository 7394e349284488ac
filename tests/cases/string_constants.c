// build: -g -O0
// A pointer to a string constant is shown as the string, with escapes; a null pointer is not followed.
#include <stdio.h>
const char *choose(const char *first, const char *second) { return first ? first : second; }
int main(void) {
    fputs(choose("text", ""), stdout);
    fputs(choose(NULL, "\t\"quoted\"\\\n"), stdout);
    return 0;
}
