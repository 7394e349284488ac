// build: clang -g -O2
// clang keeps no record of an argument before an opening statement, and does not pass an unread member.
#include "reassigned_arguments.c"
