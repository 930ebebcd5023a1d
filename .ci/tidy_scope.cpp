// .ci/tidy_scope.cpp: a plugin that keeps clang-tidy's checks from walking the system's headers. That walk is most of
// their time, and clang-tidy discards what they find there.
#include <clang/AST/ASTConsumer.h>
#include <clang/AST/ASTContext.h>
#include <clang/Frontend/FrontendPluginRegistry.h>

namespace {

// Plain classes of the system stay, since bugprone-forward-declaration-namespace compares ours with them.
void gather(const clang::DeclContext& parent, std::vector<clang::Decl*>& scope) {
  const clang::SourceManager& sources = parent.getParentASTContext().getSourceManager();
  for (clang::Decl* decl : parent.decls()) {
    if (decl->getLocation().isInvalid() || !sources.isInSystemHeader(decl->getLocation()) ||
        decl->getKind() == clang::Decl::CXXRecord) {
      scope.push_back(decl);
    } else if (llvm::isa<clang::NamespaceDecl, clang::LinkageSpecDecl>(decl)) {
      gather(*llvm::cast<clang::DeclContext>(decl), scope);
    }
  }
}

struct Consumer : clang::ASTConsumer {
  void HandleTranslationUnit(clang::ASTContext& context) override {
    std::vector<clang::Decl*> scope;
    gather(*context.getTranslationUnitDecl(), scope);
    context.setTraversalScope(scope);
  }
};

struct Action : clang::PluginASTAction {
  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance&, llvm::StringRef) override {
    return std::make_unique<Consumer>();
  }
  bool ParseArgs(const clang::CompilerInstance&, const std::vector<std::string>&) override { return true; }
  ActionType getActionType() override { return AddBeforeMainAction; }
};

const clang::FrontendPluginRegistry::Add<Action> kPlugin("tidy-scope", "");

}  // namespace
