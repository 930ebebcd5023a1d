// cli/commands/convert.cpp: nofloat convert.
#include "host/convert/convert.h"

#include "cli/commands.h"
#include "cli/terminal.h"
#include "host/os/progress.h"
#include "host/settings/configured_model.h"

namespace nf::cli {
namespace {

constexpr Flag kConvertOutput{"-o", "--output", "FILE", "the GGUF file to write, whole or not at all"};
constexpr Flag kType{"", "--type", "TYPE", "of the matrices: q8_0 (the default), q4_0, bf16, f16 or f32"};

int run_convert(const Arguments& arguments) {
  const std::string& source = arguments.operand();
  const std::string output = arguments.required(kConvertOutput);
  const TensorType type = parse_convert_type(arguments.text(kType).value_or("q8_0"));
  ThreadPool pool(thread_count(arguments));
  Converted result;
  {
    ProgressLine progress("converting");
    result = convert(source, output,
                     {type, pool.executor(), [&](uint64_t done, uint64_t total) { progress.update(done, total); }});
  }
  if (arguments.has(kJson)) {
    JsonWriter json;
    json.begin_object().member("output", output).member("type", type_info(type).name).member("tensors", result.tensors);
    print(json.member("weights", result.weights).member("bytes", result.bytes).end_object());
  } else {
    note("wrote " + printable(output) + ": " + std::to_string(result.tensors) + " tensors, " +
         std::to_string(result.weights) + " weights, " + std::to_string(result.bytes) + " bytes");
  }
  return kDone;
}

}  // namespace

Command convert_command() {
  return {"convert",
          "Make a GGUF file from a Hugging Face folder or another GGUF file",
          "SOURCE -o FILE [flags]",
          {{"Options", {kConvertOutput, kType, kThreads, kJson}}},
          {"nofloat convert SmolLM2-135M-Instruct -o smollm2-q8_0.gguf",
           "nofloat convert model-f32.gguf -o model-q4_0.gguf --type q4_0"},
          run_convert,
          "SOURCE"};
}

}  // namespace nf::cli
