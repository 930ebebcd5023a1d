// cli/llama_flags.cpp: the flags of llama-cli, llama-completion, llama-perplexity and llama-tokenize.
#include "cli/llama_flags.h"

#include <algorithm>

namespace nf::cli {
namespace {

struct FlagFamily {
  std::string_view names;  // with spaces between them; one that ends in * stands for all that start so
  std::string_view meaning;
};

constexpr FlagFamily kSpellings[] = {
    {"--predict", "--n-predict"},
    {"--temperature", "--temp"},
    {"--system-prompt", "--system"},
    {"-r --reverse-prompt", "--stop"},
    {"-bf --binary-file", "--file"},
    {"--output-file", "--output"},
    {"--chat-template", "--chat-format"},
    {"-hfr", "--hf-repo"},
    {"-hfrd --spec-draft-hf", "--hf-repo-draft"},
    {"--spec-draft-model", "--model-draft"},
    {"--draft-n --draft-max --spec-draft-n-max", "--draft"},
    {"--gpu-layers", "--n-gpu-layers"},
};

constexpr FlagFamily kLacking[] = {
    {"-dev --device* --list-devices -sm --split-mode -ts --tensor-split -mg --main-gpu -ot --override-tensor* -cmoe "
     "--cpu-moe* -ncmoe --n-cpu-* --moe-cache-* -ncffn -fit -fitt -fitc --fit* -kvo -nkvo --kv-offload --no-kv-offload "
     "--op-offload --no-op-offload --no-host --rpc -bs --backend-sampling -ngld --gpu-layers-draft "
     "--n-gpu-layers-draft -devd -otd -cmoed -ncmoed",
     "all runs on the CPU, so leave it out"},
    {"-tb --threads-batch* --threads-draft -td -tbd -C -Cr -Cb -Crb -Cd -Crd -Cbd --cpu-* --prio* --poll* --numa",
     "-t sets the threads of all work, and taskset or nice places them"},
    {"-ub --ubatch-size", "-b sets the most tokens in one pass"},
    {"-fa --flash-attn -ctk -ctv -ctkd -ctvd --cache-type-* --swa-* -ctxcp --ctx-checkpoints -cram --cache-ram -kvu "
     "-no-kvu --kv-unified --no-kv-unified",
     "attention and its cache have one form, so leave it out"},
    {"--mlock --mmap --no-mmap -lm --load-mode -lzm --lazy-mode --repack -nr --no-repack --warmup --no-warmup "
     "--check-tensors --ple",
     "a model is always mapped and checked in one way, so leave it out"},
    {"--keep --context-shift --no-context-shift -gan -gaw --grp-attn-*",
     "a full context is never shifted, and -c sets its size"},
    {"--rope-* --yarn-*", "RoPE is as the model's file says"},
    {"--samplers --sampler-seq --sampling-seq --top-nsigma --top-n-sigma --xtc-* --typical* --dry-* "
     "--adaptive-* --dynatemp-* --mirostat*",
     "sampling has --logit-bias, three penalties, --top-k, --top-p, --min-p and --temp, in that order"},
    {"-cnv --conversation -no-cnv --no-conversation -i -if --interactive* -st --single-turn --in-prefix* --in-suffix",
     "nofloat chat holds a conversation, and nofloat run continues a text"},
    {"-mli --multiline-input --simple-io", "in chat, a paste is one message, and a \\ continues a line"},
    {"-sys --system-prompt -sysf --system-prompt-file", "nofloat chat takes -sys TEXT, and --messages any role"},
    {"-rea --reasoning* --no-reasoning-preserve", "--no-thinking asks a model to answer at once"},
    {"--no-jinja --skip-chat-parsing --no-skip-chat-parsing", "--chat-format names another chat format"},
    {"--display-prompt --no-display-prompt --verbose-prompt -sp -ptc --print-token-count --show-count",
     "only the reply is printed, and --json gives every token"},
    {"-v --verbose -lv --verbosity --log-* --no-log-* --perf --no-perf --show-timings --no-show-timings",
     "notes and timings go to standard error"},
    {"-co --color", "a terminal gets colour unless NO_COLOR is set"},
    {"--prompt-cache-all --prompt-cache-ro", "--prompt-cache keeps the prompt, and leaves a read-only file as it is"},
    {"--stdin", "-f - reads standard input"},
    {"--no-parse-special", "a control token's text is plain text unless --special is given"},
    {"-mm -mmu --mmproj* --no-mmproj* --image* --audio --video* --vision-*", "models take only text"},
    {"--lora* --control-vector*", "merge it into the model first"},
    {"-hft --hf-token", "set HF_TOKEN or run `hf auth login`, which other users cannot see"},
    {"--offline", "set HF_HUB_OFFLINE=1; a cached model never needs the network"},
    {"-cl --cache-list", "run nofloat cache list"},
    {"-mu --model-url -dr --docker-repo --gpt-oss-* --server-base", "give a file with -m, or a repository with -hf"},
    {"--completion-bash", "completions for bash and zsh are installed with the program"},
    {"--spec-* --no-spec-* --draft-min --draft-n-min --draft-p-*", "drafts size themselves, up to --draft"},
    {"--kl-divergence* --save-all-logits", "nofloat gate distribution measures KL, and nofloat logits saves logits"},
    {"--hellaswag* --winogrande* --multiple-choice*", "nofloat score scores the choices of each question in a file"},
    {"--ppl-*", "nofloat perplexity scores whole chunks of a text"},
    {"--embedding --embeddings --rerank --reranking", "the model's file says whether it embeds or ranks"},
    {"--embd-normalize", "vectors have unit length unless --no-normalize is given"},
    {"--embd-output-format", "nofloat embed prints lines of JSON, or one object with --json, or writes .npy with -o"},
    {"--embd-separator --cls-separator", "nofloat embed takes -p for each text, and nofloat rerank takes --document"},
};

std::string_view meaning_of(std::string_view name, Span<const FlagFamily> families) {
  for (const FlagFamily& family : families) {
    for (std::string_view rest = family.names; !rest.empty();) {
      const std::string_view known = rest.substr(0, rest.find(' '));
      if (known.ends_with('*') ? name.starts_with(known.substr(0, known.size() - 1)) : name == known)
        return family.meaning;
      rest.remove_prefix(min(known.size() + 1, rest.size()));
    }
  }
  return {};
}

}  // namespace

FlagGroup llama_flags(const std::vector<Flag>& own) {
  const auto has = [&own](std::string_view name) {
    return std::any_of(own.begin(), own.end(), [name](const Flag& flag) { return flag.long_name == name; });
  };
  FlagGroup group{"As in llama.cpp", {}};
  if (has("--prompt") || has("--system")) group.flags = {kEscape, kNoEscape, kJinja};
  if (has("--model")) group.flags.push_back(kGpuLayers);
  return group;
}

std::string_view our_spelling(std::string_view name) {
  const std::string_view ours = meaning_of(name, kSpellings);
  return ours.empty() ? name : ours;
}

std::string_view why_lacking(std::string_view name) { return meaning_of(name, kLacking); }

}  // namespace nf::cli
