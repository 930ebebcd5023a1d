// cli/commands/header.cpp: nofloat header.
#include <algorithm>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "host/os/files.h"
#include "host/settings/configured_model.h"

namespace nf::cli {
namespace {

constexpr Flag kName{"", "--name", "NAME", "a C identifier, which starts every name in the header"};
constexpr Flag kHeaderOutput{"-o", "--output", "FILE", "the header to write, whole or not at all"};
constexpr Flag kExtern{"", "--extern", "", "only declare the model's bytes, for a file that is linked in another way"};
constexpr Flag kCapacity{"-c", "--ctx-size", "N", "tokens of context; 0 is the model's limit"};
constexpr Flag kSmallBatch{"-b", "--batch-size", "N", "the most tokens in one pass (default 1)"};

std::string identifier(const Arguments& arguments) {
  std::string name = arguments.required(kName);
  const auto is_letter = [](char c) { return c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  const auto is_allowed = [&](char c) { return is_letter(c) || (c >= '0' && c <= '9'); };
  if (name.empty() || !is_letter(name[0]) || !std::all_of(name.begin(), name.end(), is_allowed))
    throw Error("--name takes a C identifier, such as story, not \"" + printable(name) + "\"");
  return name;
}

std::string in_capitals(std::string text) {
  for (char& c : text) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  return text;
}

// The sizes are those of the portable kernels. A microcontroller's own take the same, but vector kernels take more.
std::string declarations(const std::string& name, const LoadedModel& model, const nf_context_options& options) {
  const bool is_encoder = model.handle().weights.config.is_encoder();
  size_t context_bytes = 0;
  call_api(is_encoder ? nf_embedder_size : nf_context_size, &model.handle(), &options, &context_bytes);
  const std::string prefix = in_capitals(name);
  std::string text =
      "/* Written by nofloat header, for nofloat " NF_VERSION ". */\n#pragma once\n#include \"nofloat.h\"\n\n";
  const auto define = [&](const char* suffix, const std::string& value) {
    text.append("#define ").append(prefix).append(suffix).append(" ").append(value).append("\n");
  };
  const auto number = [](uint64_t value) { return std::to_string(value).append("u"); };
  define("_FILE_BYTES", number(model.files().parts()[0].bytes().size()));
  define("_MODEL_ARENA_BYTES", number(model.arena_bytes()));
  define(is_encoder ? "_EMBEDDER_ARENA_BYTES" : "_CONTEXT_ARENA_BYTES", number(context_bytes));
  define("_CONTEXT", number(options.capacity));
  text += "#ifdef NF_MICROCONTROLLER\n";
  define("_KERNEL", "0");
  text += "#else\n";
  define("_KERNEL", "\"portable\"");
  text += "#endif\n";
  define("_CONTEXT_OPTIONS(poll, user)", std::string("{NF_") + in_capitals(kModeNames[options.mode]) + ", " +
                                             number(options.capacity) + ", " + number(options.batch) + ", " + prefix +
                                             "_KERNEL, {0, 0, 0, (poll), (user)}}");
  return text + "\n#ifdef __cplusplus\nextern \"C\"\n#else\nextern\n#endif\nconst uint8_t " + name + "_file[];\n";
}

void write_array(const std::string& name, Bytes bytes, OutputFile& file) {
  constexpr size_t kPerLine = 32;
  file.write("\n#ifdef __GNUC__\n__attribute__((aligned(32)))\n#endif\nconst uint8_t " + name + "_file[] = {\n");
  for (size_t first = 0; first < bytes.size(); first += kPerLine) {
    std::string line;
    for (const uint8_t byte : bytes.slice(first, min(bytes.size() - first, kPerLine)))
      line.append(std::to_string(byte)).append(",");
    file.write(line.append("\n"));
  }
  file.write("};\n");
}

int run_header(const Arguments& arguments) {
  const std::string name = identifier(arguments);
  const std::string output = arguments.required(kHeaderOutput);
  arguments.required(kCapacity);
  const auto mode = static_cast<int32_t>(arguments.choice(kMode, NF_LOSSLESS, kModeNames));
  const uint32_t capacity = arguments.integer(kCapacity, 0U, 0U, Config::kMaxContext);
  const uint32_t batch = arguments.integer(kSmallBatch, 1U, 1U, Config::kMaxContext);

  ThreadPool pool(1);
  const std::string path = model_path(arguments, pool);
  check_distinct(output, path);
  const LoadedModel model(path);
  check_api(model.handle().weights_status, path);
  if (model.files().parts().size() != 1)
    throw Error(printable(path) + " is part of a split model, and a header holds one file");

  const nf_context_options options{.mode = mode,
                                   .capacity = capacity != 0 ? capacity : model.handle().weights.config.context_length,
                                   .batch = batch,
                                   .kernel = kPortableKernels.name,
                                   .platform = {}};
  const std::string text = declarations(name, model, options);
  OutputFile file(output);
  file.write(text);
  if (!arguments.has(kExtern)) write_array(name, model.files().parts()[0].bytes(), file);
  file.commit();
  return kDone;
}

}  // namespace

Command header_command() {
  return {"header",
          "Write a model and its arena sizes as a C header, for firmware",
          "(-m FILE | -hf OWNER/NAME) --name NAME -c N -o FILE [flags]",
          {{"Model", {kModel, kRepository, kRepositoryFile}},
           {"Output", {kName, kHeaderOutput, kExtern}},
           {"The context to size", {kCapacity, kMode, kSmallBatch}}},
          {"nofloat header -m story.gguf --name story -c 128 -o story_model.h",
           "nofloat header -m story.gguf --name story -c 256 --mode w8a8 --extern -o story_model.h"},
          run_header};
}

}  // namespace nf::cli
