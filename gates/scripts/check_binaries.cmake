# gates/scripts/check_binaries.cmake: a script that holds object files to the promises about the built code.
#
# CHECK names one of the functions below. It must find a fault in each of PLANTED, and none in FILES.
cmake_minimum_required(VERSION 3.25)
include(${CMAKE_CURRENT_LIST_DIR}/float_patterns.cmake)
set(ENV{LC_ALL} C)

# Runs a tool, and sets `result` to the lines of its output that match.
function(lines_of result pattern)
  set(listing ${CMAKE_CURRENT_BINARY_DIR}/planted/${CHECK}.txt)
  execute_process(COMMAND ${ARGN} OUTPUT_FILE ${listing} RESULTS_VARIABLE statuses ERROR_VARIABLE complaint)
  if(NOT statuses MATCHES "^0(;0)*$")
    message(FATAL_ERROR "${ARGN}: ${complaint}")
  endif()
  file(STRINGS ${listing} lines REGEX "${pattern}")
  set(${result} "${lines}" PARENT_SCOPE)
endfunction()

# The demangled names that nm lists with these arguments.
function(symbols result)
  set(address_and_type "^[0-9a-f ]+ [A-Za-z?] ")
  lines_of(names "${address_and_type}" ${NM} --demangle ${ARGN})
  list(TRANSFORM names REPLACE "${address_and_type}(.*)" "\\1")
  set(${result} "${names}" PARENT_SCOPE)
endfunction()

# GNU objdump sorts all the symbols again for each section, which takes seconds where each function has its own. Each
# file is linked alone, so that the linker drops no copy of an inline function.
function(with_one_code_section result files)
  if(GNU_LINKER)
    set(folder ${CMAKE_CURRENT_BINARY_DIR}/planted/merged)
    file(WRITE ${folder}/script "SECTIONS { .text : { *(.text*) } }")
    set(copies "")
    foreach(file IN LISTS files)
      list(LENGTH copies index)
      execute_process(COMMAND ${GNU_LINKER} -r --force-group-allocation -T ${folder}/script -o ${folder}/${index}.o ${file}
                      COMMAND_ERROR_IS_FATAL ANY)
      list(APPEND copies ${folder}/${index}.o)
    endforeach()
    set(files ${copies})
  endif()
  set(${result} "${files}" PARENT_SCOPE)
endfunction()

# Each check sets `faults` to what is wrong with one file. These take any number of files at once.
set(checks_of_many no_floating_point no_fpu_registers core_imports core_has_no_state)

function(no_floating_point files)
  float_mnemonics(${format})
  set(ENV{FLOAT} "^(${float}|\\(bad\\)|<unknown>)$")
  set(ENV{HARMLESS} "^(${harmless})$")
  with_one_code_section(merged "${files}")
  lines_of(faults . ${OBJDUMP} --disassemble --demangle --no-show-raw-insn ${merged} COMMAND awk [[
    /^[0-9a-f]+ <.*>:$/ { name = substr($0, index($0, "<") + 1, length($0) - index($0, "<") - 2) }
    $1 ~ /^[0-9a-f]+:$/ {
      mnemonic = $2 ~ /^[{]/ ? $3 : $2
      if (!(mnemonic in faulty)) faulty[mnemonic] = mnemonic ~ ENVIRON["FLOAT"] && mnemonic !~ ENVIRON["HARMLESS"]
      if (faulty[mnemonic]) print mnemonic " in " name
    }]])
  symbols(imports --undefined-only ${files})
  foreach(pattern IN LISTS float_imports)
    set(calls "${imports}")
    list(FILTER calls INCLUDE REGEX "${pattern}")
    list(APPEND faults ${calls})
  endforeach()
  return(PROPAGATE faults)
endfunction()

# On 32-bit Arm, every instruction of the FPU, and no other, starts with a v.
function(no_fpu_registers files)
  lines_of(faults "^ *[0-9a-f]+:[ \t]+v[a-z]" ${OBJDUMP} --disassemble --no-show-raw-insn ${files})
  list(TRANSFORM faults REPLACE "^[^\t]*\t([^\t]+).*" "\\1")
  return(PROPAGATE faults)
endfunction()

function(core_imports files)
  symbols(faults --undefined-only ${files})
  list(REMOVE_ITEM faults ${own_symbols} memcpy memmove memset memcmp)
  foreach(allowed
      # The compiler's integer helpers.
      "^__(u?(div|mod|divmod|cmp)|mul|mulo|neg|ashl|ashr|lshr|clz|ctz|ffs|popcount|parity|bswap)[sdt]i[234]$"
      "^__aeabi_(u?idiv(mod)?|u?ldivmod|lmul|lls[lr]|lasr|u?lcmp|mem(cpy|move|set|clr)[48]?)$"
      "^__gnu_thumb1_case_|^___chkstk_ms$"
      # What the linker itself defines.
      "^(_GLOBAL_OFFSET_TABLE_|__stack_pointer|__indirect_function_table)$")
    list(FILTER faults EXCLUDE REGEX "${allowed}")
  endforeach()
  return(PROPAGATE faults)
endfunction()

# Constants that hold addresses are in .data.rel.ro, which only the loader writes. On some targets GCC puts such
# literals in .data itself, where they differ from variables in having no name.
function(core_has_no_state files)
  set(section "\\.([st]?(data|bss)|(pre)?init_array|fini_array|[cd]tors|tls)")
  if(format MATCHES "wasm")  # its segments are all in one section
    string(REPLACE objdump readobj readobj ${OBJDUMP})
    lines_of(faults "Name: ${section}|InitFunctions" ${readobj} --sections ${files})
  else()
    lines_of(faults "^ *[0-9]+ ${section}[^ ]* +0*[1-9a-f]" ${OBJDUMP} --section-headers ${files})
    list(TRANSFORM faults REPLACE "^ *[0-9]+ ([^ ]+).*" "\\1")
    list(FILTER faults EXCLUDE REGEX "^\\.data\\.rel\\.ro")
  endif()
  if(format MATCHES "elf" AND ".data" IN_LIST faults)
    lines_of(variables " O \\.data[ \t]" ${OBJDUMP} --syms ${files})
    if(NOT variables)
      list(REMOVE_ITEM faults .data)
    endif()
  endif()
  return(PROPAGATE faults)
endfunction()

# The linker keeps any one copy of an inline function, so a copy made with AVX flags could reach a portable caller.
function(isa_code_is_private file)
  symbols(faults --defined-only --extern-only ${file})
  set(tables "${faults}")
  set(table "^([a-z_]+::)*k[A-Za-z0-9]+Kernels$")
  list(FILTER tables INCLUDE REGEX "${table}")
  list(FILTER faults EXCLUDE REGEX "${table}|^\\.refptr\\.")  # the latter are addresses of data, on Windows
  list(LENGTH tables count)
  if(NOT count EQUAL 1)
    list(APPEND faults "${count} kernel tables")
  endif()
  return(PROPAGATE faults)
endfunction()

# The functions in nofloat.h, and nothing else.
function(library_exports file)
  if(file MATCHES "\\.so[.0-9]*$")
    set(dynamic --dynamic)
  endif()
  symbols(faults --defined-only --extern-only ${dynamic} ${file})
  set(missing ${API})
  list(REMOVE_ITEM missing ${faults})
  list(TRANSFORM missing APPEND " is missing")
  list(REMOVE_ITEM faults ${API})
  list(APPEND faults ${missing})
  return(PROPAGATE faults)
endfunction()

if(NOT FILES OR NOT PLANTED)
  message(FATAL_ERROR "There is nothing to check")
endif()
list(GET PLANTED 0 sample)
lines_of(format "file format" ${OBJDUMP} --section-headers ${sample})
string(REGEX REPLACE ".*file format " "" format "${format}")
string(TOLOWER "${format}" format)
if(NOT format MATCHES "^(elf|pe|coff|wasm)" OR NOT format MATCHES "x86-64|i386|aarch64|arm|riscv|s390|wasm")
  message("Skipped: these checks cannot read ${format} objects")
  return()
endif()
if(CHECK STREQUAL core_imports)
  symbols(own_symbols --defined-only --extern-only ${FILES})
endif()

foreach(file IN LISTS PLANTED)
  cmake_language(CALL ${CHECK} ${file})
  cmake_path(GET file STEM name)
  if(faults STREQUAL "")
    message(SEND_ERROR "The planted violation ${name} was not caught")
  else()
    list(GET faults 0 fault)
    message(STATUS "Caught the planted ${name}: ${fault}")
  endif()
endforeach()

# Starting a tool takes longer than reading a file, so the files are read one by one only to say which is at fault.
set(suspects ${FILES})
if(CHECK IN_LIST checks_of_many)
  cmake_language(CALL ${CHECK} "${FILES}")
  if(faults STREQUAL "")
    set(suspects "")
  endif()
endif()
foreach(file IN LISTS suspects)
  cmake_language(CALL ${CHECK} ${file})
  if(NOT faults STREQUAL "")
    list(REMOVE_DUPLICATES faults)
    list(JOIN faults "\n  " faults)
    message(SEND_ERROR "${file}:\n  ${faults}")
  endif()
endforeach()
list(LENGTH FILES count)
message(STATUS "Checked ${count} ${format} files")
