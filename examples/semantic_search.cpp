// examples/semantic_search.cpp: finds the paragraphs in a folder of .txt and .md files that best match each query.
//
//   semantic_search MODEL.gguf FOLDER QUERY...
//
// Vectors and cosines are integers, so every machine prints the same ranking.
#include <nofloat.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

constexpr size_t kHits = 3;

struct Paragraph {
  std::string place;  // "<file>:<line>"
  std::string text;
};

template <class Function, class... Arguments>
void call(Function function, Arguments... arguments) {
  nf_error error;
  if (function(arguments..., &error) != NF_OK) throw std::runtime_error(error.message);
}

// A blank line ends a paragraph.
void add_paragraphs(const std::filesystem::path& path, std::vector<Paragraph>& paragraphs) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  bool inside = false;
  size_t number = 0;
  for (std::string line; std::getline(file, line);) {
    if (++number == 1 && line.rfind("\xEF\xBB\xBF", 0) == 0) line.erase(0, 3);
    line.erase(line.find_last_not_of(" \t\r") + 1);
    if (!line.empty() && inside) paragraphs.back().text.append(" ").append(line);
    if (!line.empty() && !inside) paragraphs.push_back({path.generic_string() + ":" + std::to_string(number), line});
    inside = !line.empty();
  }
}

std::vector<Paragraph> read_folder(const char* folder) {
  std::vector<std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    const std::filesystem::path extension = entry.path().extension();
    if (entry.is_regular_file() && (extension == ".txt" || extension == ".md")) paths.push_back(entry.path());
  }
  std::sort(paths.begin(), paths.end());
  std::vector<Paragraph> paragraphs;
  for (const std::filesystem::path& path : paths) add_paragraphs(path, paragraphs);
  if (paragraphs.empty()) throw std::runtime_error(std::string(folder) + " has no text in .txt or .md files");
  return paragraphs;
}

// Unit vectors, one after another. A long text is known by its start.
std::vector<int32_t> embed(nf_embedder* embedder, const std::vector<nf_string>& texts, size_t dimensions) {
  std::vector<int32_t> values(texts.size() * dimensions);
  call(nf_embed_texts, embedder, texts.data(), texts.size(), NF_TRUNCATE, nullptr, values.data(), values.size(),
       nullptr, nullptr);
  return values;
}

void search(const std::vector<Paragraph>& paragraphs, const std::vector<int32_t>& index,
            const std::vector<int32_t>& query) {
  std::vector<int64_t> cosines(paragraphs.size());
  for (size_t i = 0; i < index.size(); ++i) cosines[i / query.size()] += int64_t{index[i]} * query[i % query.size()];
  std::vector<size_t> order(paragraphs.size());
  std::iota(order.begin(), order.end(), size_t{0});
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) { return cosines[a] > cosines[b]; });
  order.resize(std::min(order.size(), kHits));
  for (const size_t hit : order) {
    constexpr int64_t kPercent = (int64_t{1} << 2 * NF_UNIT_FRACTION_BITS) / 100;
    std::printf("%4d%%  %s  %s\n", static_cast<int>((cosines[hit] + kPercent / 2) / kPercent),
                paragraphs[hit].place.c_str(), paragraphs[hit].text.c_str());
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 4) throw std::runtime_error("usage: semantic_search MODEL.gguf FOLDER QUERY...");
  const std::vector<Paragraph> paragraphs = read_folder(argv[2]);

  nf_model* model = nullptr;
  call(nf_model_load, argv[1], nullptr, 0U, &model);
  const std::unique_ptr<nf_model, void (*)(nf_model*)> model_owner(model, nf_model_free);
  nf_embedding_info info;
  call(nf_model_describe_embedding, model, &info);
  nf_context_options options{};
  options.mode = NF_W8A8;
  nf_embedder* embedder = nullptr;
  call(nf_embedder_create, model, &options, 0U, &embedder);
  const std::unique_ptr<nf_embedder, void (*)(nf_embedder*)> embedder_owner(embedder, nf_embedder_free);

  std::vector<nf_string> texts;
  texts.reserve(paragraphs.size());
  for (const Paragraph& paragraph : paragraphs) texts.push_back({paragraph.text.data(), paragraph.text.size()});
  const std::vector<int32_t> index = embed(embedder, texts, info.dimensions);
  for (const std::string& query : std::vector<std::string>(argv + 3, argv + argc)) {
    std::printf("%s\n", query.c_str());
    search(paragraphs, index, embed(embedder, {{query.data(), query.size()}}, info.dimensions));
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
