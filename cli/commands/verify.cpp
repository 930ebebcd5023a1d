// cli/commands/verify.cpp: nofloat verify.
#include "cli/gate_command.h"

namespace nf::cli {

Command verify_command() {
  Command command = gate_command<verify_gate>("Replay a receipt, and name the first position that differs",
                                              "RECEIPT (-m FILE | -hf OWNER/NAME) [flags]",
                                              {"nofloat verify receipt.json -m model.gguf"});
  command.operand = "RECEIPT";
  command.operand_flag = kReceiptToVerify.long_name;
  return command;
}

}  // namespace nf::cli
