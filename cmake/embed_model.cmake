# cmake/embed_model.cmake: links a GGUF file into a target, where it stays in flash.
#
#   nofloat_embed_model(TARGET NAME FILE CONTEXT tokens [MODE lossless|w8a8|hybrid] [BATCH tokens] [OFFSET bytes])
#
# The target can then include "NAME_model.h"; docs/porting.md lists what that declares. The sizes come from the host's
# `nofloat` program, NOFLOAT_PROGRAM, which must be of this version. They are exact for 64-bit targets, and a little
# more than 32-bit ones need.
function(nofloat_embed_model target name file)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "CONTEXT;MODE;BATCH;OFFSET" "")
  if(arg_UNPARSED_ARGUMENTS OR NOT arg_CONTEXT OR NOT name MATCHES "^[A-Za-z_][A-Za-z0-9_]*$")
    message(FATAL_ERROR "nofloat_embed_model needs a target, a C identifier, a file and CONTEXT tokens")
  endif()
  foreach(default MODE=lossless BATCH=1 OFFSET=0)
    string(REGEX MATCH "(.*)=(.*)" default ${default})
    if(NOT DEFINED arg_${CMAKE_MATCH_1})
      set(arg_${CMAKE_MATCH_1} ${CMAKE_MATCH_2})
    endif()
  endforeach()
  cmake_path(ABSOLUTE_PATH file NORMALIZE)
  find_program(NOFLOAT_PROGRAM nofloat REQUIRED NO_CMAKE_FIND_ROOT_PATH)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file} ${NOFLOAT_PROGRAM})

  execute_process(COMMAND ${NOFLOAT_PROGRAM} info -m ${file} --mode ${arg_MODE} -c ${arg_CONTEXT} -b ${arg_BATCH} -t 1
                          --kernel portable --json OUTPUT_VARIABLE info COMMAND_ERROR_IS_FATAL ANY)
  string(JSON model_bytes ERROR_VARIABLE missing GET "${info}" arenas model)
  if(missing)
    message(FATAL_ERROR "${file} cannot run; `nofloat info -m FILE` says why")
  endif()
  string(JSON context_bytes GET "${info}" arenas context)
  file(SIZE ${file} file_bytes)
  string(TOUPPER ${name} upper)
  string(TOUPPER ${arg_MODE} mode)

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${target}_models)
  file(CONFIGURE OUTPUT ${folder}/${name}_model.h @ONLY CONTENT [[
/* Written by nofloat_embed_model. */
#pragma once
#include <nofloat.h>
#define @upper@_FILE_BYTES @file_bytes@u
#define @upper@_MODEL_ARENA_BYTES @model_bytes@u
#define @upper@_CONTEXT_ARENA_BYTES @context_bytes@u
#define @upper@_CONTEXT @arg_CONTEXT@u
#ifdef NF_MICROCONTROLLER
#define @upper@_KERNEL 0
#else
#define @upper@_KERNEL "portable"
#endif
#define @upper@_CONTEXT_OPTIONS(poll, user) {NF_@mode@, @arg_CONTEXT@u, @arg_BATCH@u, @upper@_KERNEL, {0, 0, 0, (poll), (user)}}
#ifdef __cplusplus
extern "C" const uint8_t @name@_file[];
#else
extern const uint8_t @name@_file[];
#endif
]])
  set(source ${folder}/${name}_model.c)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [[
__asm__(".pushsection .rodata.@name@_file, \"a\"\n.balign 32\n.fill @arg_OFFSET@\n.global @name@_file\n"
        "@name@_file: .incbin \"@file@\"\n.popsection");
]])
  set_source_files_properties(${source} TARGET_DIRECTORY ${target} PROPERTIES OBJECT_DEPENDS ${file})
  target_sources(${target} PRIVATE ${source})
  target_include_directories(${target} PRIVATE ${folder})
endfunction()
