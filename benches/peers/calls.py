"""gdb's way to print each call of fib and each return, with argument and result."""
import gdb


class Entry(gdb.Breakpoint):
    def stop(self):
        print("call fib", gdb.selected_frame().read_register("edi"))


class Return(gdb.Breakpoint):
    def stop(self):
        print("return fib", gdb.selected_frame().read_register("eax"))


# Breakpoints that stay in place are much faster than a `finish` for each call.
gdb.execute("tbreak main")
gdb.execute("run")
body = gdb.block_for_pc(int(gdb.parse_and_eval("&fib")))
Entry(f"*{body.start}")
for instruction in gdb.selected_frame().architecture().disassemble(body.start, body.end - 1):
    if instruction["asm"].startswith("ret"):
        Return(f"*{instruction['addr']}")
gdb.execute("continue")
