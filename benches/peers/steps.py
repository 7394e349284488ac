"""gdb's way to step through a program line by line and print the locals at each."""
import gdb

gdb.execute("tbreak main")
gdb.execute("run")
for _ in range(10_000):
    gdb.execute("step", to_string=True)
    print("line", gdb.selected_frame().find_sal().line)
    gdb.execute("info args")
    gdb.execute("info locals")
