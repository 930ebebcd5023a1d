// cli/startup.h: what the program sets for its whole process, as a library may not.
#pragma once

namespace nf::cli {

// Makes the standard streams binary; makes a closed pipe, a limit on file size and a changed model errors instead of
// signals; and lets memory be taken as it is used.
void prepare_process();

}  // namespace nf::cli
