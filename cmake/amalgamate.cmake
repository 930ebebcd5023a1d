# cmake/amalgamate.cmake: a script that writes the core as one file, without the vector kernels.
#
#   cmake -DROOT=checkout -DSOURCES=list -DOUTPUT=nofloat.cpp -P amalgamate.cmake
#
# It relies on the layout that clang-format gives: a namespace's declarations, and its braces, start their lines.
cmake_minimum_required(VERSION 3.25)

set(local_include "\n#include \"([^\"]+)\"")

# Sets `text` to a file without its includes, and `included` to every header that it reaches. Appends each header that
# is not yet `seen` to `headers`, after those that it needs.
function(read_file path)
  file(READ ${ROOT}/${path} own)
  string(REGEX MATCHALL "${local_include}" includes "${own}")
  list(TRANSFORM includes REPLACE "${local_include}" "\\1")
  set(reached ${includes})
  foreach(header IN LISTS includes)
    if(NOT header IN_LIST seen)
      list(APPEND seen ${header})
      read_file(${header})
      string(APPEND headers "\n${text}")
      declared_names("${text}")
      string(REGEX MATCHALL "k[A-Z][A-Za-z0-9]*" constants "${text}")  # `using enum` can bring any into a namespace
      set_property(GLOBAL PROPERTY names_of_${header} ${names} ${constants})
      set_property(GLOBAL PROPERTY included_by_${header} ${included})
    endif()
    get_property(included GLOBAL PROPERTY included_by_${header})
    list(APPEND reached ${included})
  endforeach()
  list(REMOVE_DUPLICATES reached)
  set(included "${reached}")
  string(REGEX REPLACE "${local_include}|\n#pragma once|\n#include <std(def|int)\\.h>" "" text "${own}")
  if(path STREQUAL simd/cpu.h)
    string(REGEX REPLACE "\n#define NF_[A-Z0-9_]+" "" text "${text}")  # each names a family of vector sets
  endif()
  return(PROPAGATE text included headers seen)
endfunction()

# Sets `names` to what is declared at the start of a line.
function(declared_names code)
  string(REGEX REPLACE "\\[\\[[^]]*\\]\\] *|alignas\\([^)]*\\) |\n(template|static_assert|using enum|using namespace|using [a-z_]+::)[^\n]*" "" code "${code}")
  string(REGEX REPLACE "[][;]| : " "(" code "${code}")
  string(REGEX MATCHALL "\n[A-Za-z][^\n=({]*[A-Za-z0-9_] ?[=({]" names "${code}")
  list(TRANSFORM names REPLACE "^.*[^A-Za-z0-9_]([A-Za-z0-9_]+) ?.$" "\\1")
  list(REMOVE_ITEM names operator namespace)
  list(REMOVE_DUPLICATES names)
  return(PROPAGATE names)
endfunction()

# Sets `local` to the contents of the unnamed namespaces.
function(local_code rest)
  set(local "")
  string(FIND "${rest}" "\nnamespace {\n" first)
  while(NOT first EQUAL -1)
    string(SUBSTRING "${rest}" ${first} -1 rest)
    string(FIND "${rest}" "\n}  // namespace\n" last)
    string(SUBSTRING "${rest}" 0 ${last} inside)
    string(APPEND local "${inside}")
    string(SUBSTRING "${rest}" ${last} -1 rest)
    string(FIND "${rest}" "\nnamespace {\n" first)
  endwhile()
  return(PROPAGATE local)
endfunction()

# Puts a prefix on each use of a name in `text`, but for members and inside string literals.
function(add_prefix prefix name)
  foreach(neighbours_too RANGE 1)
    string(REGEX REPLACE "([^A-Za-z0-9_.:>])(${name}[^A-Za-z0-9_])" "\\1${prefix}\\2" text "${text}")
  endforeach()
  set(in_string "(\n[^\"\n]*(\"[^\"\n]*\"[^\"\n]*)*\"[^\"\n]*)${prefix}")
  while(text MATCHES "${in_string}")
    string(REGEX REPLACE "${in_string}" "\\1" text "${text}")
  endwhile()
  return(PROPAGATE text)
endfunction()

set(seen runtime/nofloat.h)
set(headers "")
list(SORT SOURCES)
foreach(source IN LISTS SOURCES)
  read_file(${source})
  set(text_of_${source} "${text}")
  set(included_by_${source} ${included})
endforeach()

# A file's local name gets a prefix if an earlier file has it too, or a header that the file does not see.
set(earlier "")
set(bodies "")
foreach(source IN LISTS SOURCES)
  set(text "${text_of_${source}}")
  set(taken ${earlier})
  foreach(header IN LISTS seen)
    if(NOT header IN_LIST included_by_${source})
      get_property(names GLOBAL PROPERTY names_of_${header})
      list(APPEND taken ${names})
    endif()
  endforeach()
  local_code("${text}")
  declared_names("${local}")
  string(MAKE_C_IDENTIFIER ${source}_ prefix)
  foreach(name IN LISTS names)
    if(name IN_LIST taken)
      add_prefix(${prefix} ${name})
    endif()
  endforeach()
  list(APPEND earlier ${names})
  string(REGEX MATCHALL "\nusing enum [A-Za-z:]+" enums "${local}")  # which may be said only once
  foreach(enum IN LISTS enums)
    if(bodies MATCHES "${enum};")
      string(REPLACE "${enum};" "" text "${text}")
    endif()
  endforeach()
  string(APPEND bodies "\n${text}")
endforeach()

# Only the C API is exported. So no name can meet one of the program's, and the compiler sees every caller.
string(REGEX REPLACE "\nnamespace nf[a-z_:]* {" "\nnamespace {\\0" core "${headers}${bodies}")
string(REGEX REPLACE "\n}  // namespace nf[a-z_:]*" "\\0\n}  // namespace" core "${core}")

file(READ ${ROOT}/LICENSE license)
file(WRITE ${OUTPUT} "/* nofloat.cpp: the core of nofloat as one generated file. Compile it as C++20, beside nofloat.h.

${license}*/
#include \"nofloat.h\"

#pragma GCC diagnostic ignored \"-Wunused-const-variable\"  // what only hosted programs use
#pragma GCC diagnostic ignored \"-Wunused-function\"
#ifdef __clang__
#pragma GCC diagnostic ignored \"-Wunused-member-function\"
#elif defined(NF_MICROCONTROLLER) && defined(__ARM_FP) && defined(__FP_FAST_FMAF)  // the only macro that the flag removes
#error \"Compile nofloat.cpp with -mgeneral-regs-only, or GCC uses the FPU, which may be off\"
#endif
${core}")
