// cli/commands/cache.cpp: nofloat cache list and nofloat cache remove.
#include "host/hub/cache.h"

#include "cli/commands.h"
#include "cli/terminal.h"
#include "host/hub/hub.h"

namespace nf::cli {
namespace {

int print_models(const Arguments& arguments, const std::string& cache, const std::vector<CachedModel>& models,
                 std::string_view summary) {
  constexpr uint64_t kMebibyte = 1 << 20;
  const auto mebibytes = [](uint64_t bytes) { return std::to_string((bytes + kMebibyte - 1) / kMebibyte) + " MiB"; };
  JsonWriter json;
  json.begin_object().member("folder", cache).key("models").begin_array();
  std::string table;
  uint64_t total = 0;
  for (const CachedModel& model : models) {
    json.begin_object().member("name", model.name).member("bytes", model.bytes);
    json.key("paths").array(model.paths).end_object();
    table.append(padded(mebibytes(model.bytes), 12)).append(printable(model.name)).append("\n");
    total += model.bytes;
  }
  if (arguments.has(kJson)) {
    print(json.end_array().end_object());
  } else {
    print(table);
    note(mebibytes(total).append(summary).append(printable(cache)));
  }
  return kDone;
}

int list(const Arguments& arguments) {
  const std::string cache = Hub::from_environment().cache;
  return print_models(arguments, cache, list_cached(cache), " in ");
}

int remove(const Arguments& arguments) {
  const std::string cache = Hub::from_environment().cache;
  return print_models(arguments, cache, remove_cached(cache, arguments.operands()), " removed from ");
}

}  // namespace

Command cache_list_command() {
  return {
      "cache list", "List the models that -hf has fetched", "[flags]", {{"Options", {kJson}}}, {"nofloat cache list"},
      list};
}

Command cache_remove_command() {
  return {"cache remove",
          "Remove fetched models, by their names in that list",
          "NAME... [flags]",
          {{"Options", {kJson}}},
          {"nofloat cache remove HuggingFaceTB/SmolLM2-135M-Instruct", "nofloat cache remove OWNER/NAME:Q4_K_M"},
          remove,
          "NAME..."};
}

}  // namespace nf::cli
