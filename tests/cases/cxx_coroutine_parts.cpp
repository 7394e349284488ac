// build: clang -g -O0 -std=c++20
// The later parts of a coroutine have its prototype in DWARF, but not its arguments.
#include <coroutine>
#include <cstdio>

struct Task {
    struct promise_type {
        Task get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
        std::suspend_always initial_suspend() { return {}; }
        std::suspend_never final_suspend() noexcept { return {}; }
        void return_void() {}
        void unhandled_exception() {}
    };
    std::coroutine_handle<> handle;
};

Task say(int n) {
    std::printf("%d\n", n);
    co_return;
}

int main() { say(5).handle.resume(); }
