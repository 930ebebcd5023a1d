# cmake/embed_model.cmake: links a GGUF file into a target, where it stays in flash.
#
#   nofloat_embed_model(TARGET NAME FILE CONTEXT tokens [MODE lossless|w8a8|hybrid] [BATCH tokens] [OFFSET bytes])
#
# The target can then include "NAME_model.h", which `nofloat header` writes; docs/porting.md lists what it declares.
# NOFLOAT_PROGRAM is the host's `nofloat`, which must be of the library's version. This file needs no other, so a
# firmware project that compiles nofloat.cpp itself can include it from a package.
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
  string(REGEX REPLACE "/lib[^/]*(/[^/]+)?/cmake/nofloat$" "" package ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  find_program(NOFLOAT_PROGRAM nofloat HINTS ${package}/bin REQUIRED NO_CMAKE_FIND_ROOT_PATH)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file} ${NOFLOAT_PROGRAM})

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${target}_models)
  file(MAKE_DIRECTORY ${folder})
  execute_process(COMMAND ${NOFLOAT_PROGRAM} header -m ${file} --name ${name} --mode ${arg_MODE} -c ${arg_CONTEXT}
                          -b ${arg_BATCH} --extern -o ${folder}/${name}.new COMMAND_ERROR_IS_FATAL ANY)
  file(COPY_FILE ${folder}/${name}.new ${folder}/${name}_model.h ONLY_IF_DIFFERENT)

  # The assembler takes the file as it is, which is much quicker than compiling an array.
  set(source ${folder}/${name}_model.c)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [[
__asm__(".pushsection .rodata.@name@_file, \"a\"\n.balign 32\n.fill @arg_OFFSET@\n.global @name@_file\n"
        "@name@_file: .incbin \"@file@\"\n.popsection");
]])
  set_source_files_properties(${source} TARGET_DIRECTORY ${target} PROPERTIES OBJECT_DEPENDS ${file})
  target_sources(${target} PRIVATE ${source})
  target_include_directories(${target} PRIVATE ${folder})
endfunction()
