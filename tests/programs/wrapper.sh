#!/bin/sh
# Runs its arguments as a child, then replaces itself with them.
"$@"
exec "$@"
