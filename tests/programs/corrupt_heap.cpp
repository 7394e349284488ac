// Builds containers and linked structures, overwrites some of their words as its seed chooses, and aborts.
#include <cstdint>
#include <cstdlib>
#include <deque>
#include <forward_list>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

using Word = std::uintptr_t;
namespace unseen {
struct Block { Word start, words; };
Block blocks[400];
Word count, state;

Word roll(Word bound) {
    state = state * 6364136223846793005 + 1442695040888963407;
    return (state >> 33) % bound;
}

Word *any_word(const Block &block) { return reinterpret_cast<Word *>(block.start) + roll(block.words); }

// The last block is the containers themselves.
void damage() {
    for (Word left = 1 + roll(4); left > 0; left--) {
        const Block &block = blocks[roll(3) ? roll(count) : count - 1], &other = blocks[roll(count)];
        Word *word = any_word(block), old = *word;
        Word values[] = {0, 1, ~Word(0), ~Word(0) - 15, Word(1) << roll(64), old + 8, old - 8, old + 1, old << 20,
                         block.start, other.start, Word(word), Word(any_word(other)), *any_word(other)};
        *word = values[roll(sizeof values / sizeof *values)];
    }
}
}  // namespace unseen

void *operator new(std::size_t bytes) {
    void *block = std::malloc(bytes);
    if (bytes >= sizeof(Word) && unseen::count < 399) unseen::blocks[unseen::count++] = {Word(block), bytes / sizeof(Word)};
    return block;
}

struct Shape { virtual ~Shape() {} int sides = 0; };
struct Square : virtual Shape { std::string name = "a square with a long name"; };
struct Node { int key; Node *left, *right; std::vector<Node *> others; };
struct Link { std::unique_ptr<Link> next; std::shared_ptr<Shape> shape; };
struct Nest { std::vector<Nest> children; };

struct All {
    std::string text = "longer than a string's own buffer";
    std::vector<std::vector<int>> rows{{1, 2}, {3}};
    std::vector<bool> bits{true, false};
    std::deque<std::string> queue{"a", "b"};
    std::list<int> list{1, 2, 3};
    std::list<int>::iterator place = list.begin();
    std::forward_list<Node *> nodes;
    std::map<std::string, std::set<int>> index{{"a", {1, 2, 3}}, {"b", {}}};
    std::unordered_map<int, std::string> table{{1, "one"}, {2, "two"}};
    std::variant<int, std::string> either = "text";
    std::optional<std::vector<int>> maybe{{4, 5}};
    Nest nest{{Nest{{Nest{}, Nest{}}}, Nest{}}};
    Link chain{std::make_unique<Link>(), std::make_shared<Square>()};
};

void look(const All &all, Node *root) {}

int main(int argc, char **argv) {
    unseen::state = std::strtoul(argv[1], nullptr, 10);
    All all;
    Node *root = new Node{2, new Node{1}, new Node{3}};
    root->others = {root->left, root};
    all.nodes = {root, root->right};
    unseen::blocks[unseen::count++] = {Word(&all), sizeof all / sizeof(Word)};
    for (int round = 0; round < 12; round++) {
        unseen::damage();
        look(all, root);
    }
    std::abort();
}
