// Containers, algorithms, streams, a lambda and an exception from the standard library.
#include <algorithm>
#include <iostream>
#include <map>
#include <sstream>
#include <vector>

std::map<std::string, int> count(const std::string &text) {
    std::map<std::string, int> counts;
    std::istringstream words(text);
    for (std::string word; words >> word;) counts[word]++;
    return counts;
}

int lookup(const std::map<std::string, int> &counts, const char *word) { return counts.at(word); }

int main() {
    auto counts = count("to be or not to be");
    std::vector<std::pair<std::string, int>> ranked(counts.begin(), counts.end());
    std::stable_sort(ranked.begin(), ranked.end(), [](auto &a, auto &b) { return a.second > b.second; });
    for (auto &entry : ranked) std::cout << entry.first << ' ' << entry.second << '\n';
    try {
        return lookup(counts, "question");
    } catch (const std::out_of_range &) {
        std::cout << "no question\n";
    }
}
