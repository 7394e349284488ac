// Its values and output are all markup to some format.
#include <stdio.h>

void quote(const char *text) { puts(text); }

int main(void) {
    quote("</text>&lt;\\N\"]");
    quote("direction TB `*a*`");
    quote("\033[2J\033]0;title\a");
    return 0;
}
