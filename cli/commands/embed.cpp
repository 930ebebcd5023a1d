// cli/commands/embed.cpp: nofloat embed.
#include "cli/commands.h"
#include "cli/terminal.h"
#include "gates/accuracy/npy.h"
#include "host/embed/embedding_job.h"

namespace nf::cli {
namespace {

constexpr Flag kVectorFile{"-o", "--output", "FILE", "write a .npy file of [texts, dimensions]"};
constexpr Flag kVectorFormat{"", "--format", "NAME", "float32 (the default), int8, or fixed: int32 in fixed point"};

// It takes its name only once it is whole.
class VectorFile {
 public:
  VectorFile(const std::string& path, VectorFormat format, uint32_t dimensions)
      : file_(path), format_(format), dimensions_(dimensions) {}

  // Without the number of rows, the header is written again at the end.
  void start(std::optional<uint64_t> rows) {
    stated_rows_ = rows.value_or(0);
    file_.write(header(stated_rows_));
    if (!rows) file_.overwrite_start(header(0));  // fails now if it would fail at the end
  }
  void add(const Embedding& vector) {
    file_.write(vector_bytes(vector, format_));
    ++rows_;
  }
  void commit() {
    if (rows_ != stated_rows_) file_.overwrite_start(header(rows_));
    file_.commit();
  }

 private:
  std::string header(uint64_t rows) const {
    constexpr const char* kTypes[] = {"<f4", "|i1", "<i4"};
    return npy_header(kTypes[static_cast<size_t>(format_)], {rows, dimensions_});
  }

  OutputFile file_;
  VectorFormat format_;
  uint32_t dimensions_;
  uint64_t stated_rows_ = 0;
  uint64_t rows_ = 0;
};

// One JSON object, whose vectors are printed as they come.
class VectorObject {
 public:
  VectorObject(const EmbeddingJob& job, VectorFormat format) : job_(job), format_(format) {}

  bool started() const { return !rows_.empty(); }
  bool add(const TextResult& result) {
    const char* const before = started() ? ", " : kOpening;
    rows_.emplace_back(result.embedding.digest, static_cast<uint32_t>(result.tokens));
    return print(before + vector_json(result.embedding, format_));
  }
  // With an error, the object holds the texts before the one that failed.
  void finish(const char* error = nullptr) const {
    JsonWriter json;
    json.begin_object().key("digests").begin_array();
    for (const auto& row : rows_) json.value(to_hex(row.first.bytes));
    json.end_array().key("tokens").begin_array();
    for (const auto& row : rows_) json.value(row.second);
    json.end_array().member("dimensions", job_.embedder().dimensions(job_.options()));
    json.member("format", kVectorFormatNames[static_cast<size_t>(format_)]);
    if (format_ == VectorFormat::kFixed) json.member("fraction_bits", job_.options().fraction_bits());
    describe_context(job_.embedder().options(), json);
    if (error != nullptr) json.member("error", error);
    print(std::string(started() ? "" : kOpening).append("], ").append(json.end_object().text(), 1).append("\n"));
  }

 private:
  static constexpr const char* kOpening = R"({"embeddings": [)";

  const EmbeddingJob& job_;
  VectorFormat format_;
  std::vector<std::pair<Digest, uint32_t>> rows_;  // and the number of tokens
};

std::string vector_line(const TextResult& result, VectorFormat format) {
  JsonWriter json;
  json.begin_object();
  if (!result.source.id.empty()) json.key("id").raw(result.source.id);
  if (result.source.error.empty()) {
    json.member("tokens", result.tokens).member("digest", to_hex(result.embedding.digest.bytes));
    json.key("embedding").raw(vector_json(result.embedding, format));
  } else {
    json.member("line", result.source.line).member("error", result.source.error);
  }
  return json.end_object().text() + "\n";
}

// A bad line of a file has a line of output too, and the rest go on.
int print_vector_lines(const Arguments& arguments, EmbeddingJob& job, VectorFormat format) {
  if (!arguments.has(kEmbeddedTexts.records) && !arguments.has(kEmbeddedTexts.lines)) job.check_texts();
  int status = kDone;
  const auto take = [&](Span<const TextResult> batch) {
    std::string lines;
    for (const TextResult& result : batch) {
      if (result.source.line == 0) result.check();
      lines += vector_line(result, format);
      if (result.source.error.empty()) continue;
      note("nofloat: " + result.source.error);
      status = kBadInput;
    }
    return print(lines);
  };
  job.run(take, !output_is_terminal());
  note(job.summary());
  return status;
}

int run_embed(const Arguments& arguments) {
  const auto format = static_cast<VectorFormat>(arguments.choice(kVectorFormat, 0, kVectorFormatNames));
  EmbeddingJob job(arguments, EmbeddingTask::kEmbed);
  if (!arguments.has(kVectorFile) && !arguments.has(kJson)) return print_vector_lines(arguments, job, format);

  std::optional<VectorFile> file;
  if (arguments.has(kVectorFile))
    file.emplace(arguments.required(kVectorFile), format, job.embedder().dimensions(job.options()));
  const std::optional<uint64_t> count = job.check_texts();
  if (file) file->start(count);
  VectorObject object(job, format);
  bool prints = arguments.has(kJson);
  const auto take = [&](Span<const TextResult> batch) {
    for (const TextResult& result : batch) {
      result.check();
      if (file) file->add(result.embedding);
      prints = prints && object.add(result);
    }
    return file || prints;
  };
  try {
    job.run(take, !prints || !output_is_terminal());
    if (file) file->commit();
  } catch (const Error& error) {
    if (prints && object.started()) object.finish(error.what());
    throw;
  }
  if (prints) object.finish();
  if (!arguments.has(kJson)) note(job.summary());
  return kDone;
}

}  // namespace

Command embed_command() {
  std::vector<FlagGroup> groups = embed_flags();
  groups.insert(groups.end() - 1,
                {"Output (by default, a line of JSON for each text)", {kVectorFile, kVectorFormat, kJson}});
  return {"embed",
          "Turn texts into vectors, with the same bits on every machine",
          "(-m FILE | -hf OWNER/NAME) (-p TEXT... | --prompts FILE) [flags]",
          std::move(groups),
          {R"(nofloat embed -hf sentence-transformers/all-MiniLM-L6-v2 -p "A cat sat." -p "A dog ran." --json)",
           "nofloat embed -m model.gguf --mode w8a8 --lines corpus.txt --truncate -o vectors.npy"},
          run_embed};
}

}  // namespace nf::cli
