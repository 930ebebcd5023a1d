# cmake/tests.cmake: one doctest program for each folder, <folder>_test, made of the folder's *_test.cpp files.
include(cmake/doctest.cmake)

# Tests take longer to compile than to run, so they get little optimisation and share a precompiled header. That needs
# equal flags in libraries and programs. Optimising sanitized code takes four times as long as compiling it.
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
file(CONFIGURE OUTPUT test_headers.cpp CONTENT "")
add_library(nofloat_test_headers STATIC ${PROJECT_BINARY_DIR}/test_headers.cpp)
target_compile_options(nofloat_test_headers PUBLIC $<IF:$<CONFIG:Debug,Sanitize>,-O0,-O1>)
target_compile_definitions(nofloat_test_headers PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS)  # one call for each CHECK
target_include_directories(nofloat_test_headers SYSTEM PUBLIC ${doctest_folder})
target_link_libraries(nofloat_test_headers PUBLIC Threads::Threads)
target_precompile_headers(nofloat_test_headers PRIVATE <doctest/doctest.h> <algorithm> <cmath> <filesystem> <fstream>
  <functional> <map> <memory> <optional> <random> <sstream> <string> <vector>)

set(test_main ${PROJECT_BINARY_DIR}/test_main.cpp)
file(CONFIGURE OUTPUT ${test_main} CONTENT "#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN\n#include <doctest/doctest.h>\n")
set_source_files_properties(${test_main} PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -O0)

set(test_folders ${core_folders} ${hosted_folders} cli fuzz)
file(GLOB helpers CONFIGURE_DEPENDS testing/*.cpp fuzz/*.cpp)
list(FILTER helpers EXCLUDE REGEX "(_test|/fuzzer)\\.cpp$")
add_library(nofloat_testing STATIC ${test_main} ${helpers})
target_link_libraries(nofloat_testing PUBLIC nofloat_test_headers nofloat_hosted)
if(helpers)
  target_precompile_headers(nofloat_testing REUSE_FROM nofloat_test_headers)
endif()

# The stand-in kernel sets instantiate every kernel twice, which would take minutes to optimise.
set_source_files_properties(testing/stand_ins.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS "-O0;-Wno-psabi")

set(skipped_cases "include([[${CMAKE_CURRENT_LIST_DIR}/skipped_cases.cmake]])\n")
foreach(folder ${test_folders})
  file(GLOB_RECURSE tests CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  if(tests)
    add_executable(${folder}_test ${tests})
    target_link_libraries(${folder}_test PRIVATE nofloat_testing)
    target_precompile_headers(${folder}_test REUSE_FROM nofloat_test_headers)
    add_test(NAME ${folder} COMMAND ${folder}_test)
    string(APPEND skipped_cases "nofloat_add_skipped_cases(${folder} [[${CMAKE_COMMAND}]] "
                                "${CMAKE_CROSSCOMPILING_EMULATOR} [[$<TARGET_FILE:${folder}_test>]])\n")
  endif()
endforeach()
set_tests_properties(cli simd PROPERTIES COST 100)  # the longest start first
get_property(multi_config GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
if(NOT multi_config)
  file(GENERATE OUTPUT skipped_cases.cmake CONTENT "${skipped_cases}")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${PROJECT_BINARY_DIR}/skipped_cases.cmake)
endif()

add_test(NAME layers COMMAND ${CMAKE_COMMAND} "-DLAYERS=${core_folders};${hosted_folders};cli" -DROOT=${PROJECT_SOURCE_DIR}
  -DSCRATCH=${PROJECT_BINARY_DIR}/planted/layers -P ${PROJECT_SOURCE_DIR}/gates/scripts/check_layers.cmake)

# Only the tests that depend on the instruction set, for a target whose emulator is too slow for the rest.
file(GLOB_RECURSE kernel_tests CONFIGURE_DEPENDS simd/*_test.cpp testing/stand_ins.cpp runtime/graph/logit_range_test.cpp
  testing/edited_file.cpp testing/model.cpp)
add_executable(kernel_test EXCLUDE_FROM_ALL ${test_main} ${kernel_tests})
target_precompile_headers(kernel_test REUSE_FROM nofloat_test_headers)

# Only the thread pool's tests, for a target whose threads are not Linux's.
add_executable(thread_pool_test EXCLUDE_FROM_ALL ${test_main} host/os/thread_pool_test.cpp)
foreach(target kernel_test thread_pool_test)
  target_link_libraries(${target} PRIVATE nofloat_test_headers nofloat_hosted)
  set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endforeach()

if(TARGET cli_test)
  add_subdirectory(examples)
  add_dependencies(cli_test nofloat_cli static_arena desktop many_prompts semantic_search)
  target_compile_definitions(cli_test PRIVATE NOFLOAT_PROGRAM="$<TARGET_FILE:nofloat_cli>"
    NOFLOAT_STATIC_ARENA="$<TARGET_FILE:static_arena>" NOFLOAT_DESKTOP="$<TARGET_FILE:desktop>"
    NOFLOAT_MANY_PROMPTS="$<TARGET_FILE:many_prompts>" NOFLOAT_SEMANTIC_SEARCH="$<TARGET_FILE:semantic_search>"
    NOFLOAT_EXTRACT_EXAMPLE="${PROJECT_SOURCE_DIR}/examples/extract.py"
    NOFLOAT_SUITE_EXAMPLE="${PROJECT_SOURCE_DIR}/examples/suite" NOFLOAT_FIXTURES="${PROJECT_SOURCE_DIR}/cli/fixtures")
endif()

add_executable(fuzzer EXCLUDE_FROM_ALL fuzz/fuzzer.cpp)
# libFuzzer's `main` comes first, and so is the one that is kept.
target_link_libraries(fuzzer PRIVATE -fsanitize=fuzzer -Wl,--allow-multiple-definition nofloat_testing)

# A quicker form of the check that sanitized kernels call for each vector. Every build lists it, for clang-tidy.
add_library(nofloat_quick_checks STATIC EXCLUDE_FROM_ALL testing/sanitizers/quick_checks.cpp)

if(CMAKE_BUILD_TYPE STREQUAL Sanitize)
  set(unsanitized -fno-sanitize=all -fno-sanitize=fuzzer-no-link)
  target_compile_options(nofloat_quick_checks PRIVATE ${unsanitized})
  target_link_libraries(nofloat_quick_checks INTERFACE
    -Wl,--wrap=__asan_loadN,--wrap=__asan_storeN)
  target_link_options(nofloat_quick_checks INTERFACE LINKER:-u,__wrap___asan_loadN)  # the kernels may be linked after it
  set_target_properties(fuzzer PROPERTIES EXCLUDE_FROM_ALL OFF)
  target_link_libraries(nofloat_testing PUBLIC nofloat_quick_checks)
  target_link_libraries(nofloat_cli PRIVATE nofloat_quick_checks)
  target_compile_definitions(cli_test PRIVATE NOFLOAT_SANITIZED)
  # The float64 reference is no part of the product, and would take a third of the time.
  file(GLOB reference testing/accuracy.cpp testing/reference*.cpp)
  set_source_files_properties(${reference} PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS "-O2;${unsanitized}")
  # The linker keeps the first copy of an inline function, which should be the product's optimised one.
  target_link_options(nofloat_testing INTERFACE
    LINKER:--whole-archive,$<TARGET_FILE:nofloat_core>,$<TARGET_FILE:nofloat_hosted>,--no-whole-archive)
  # The stand-ins are too slow to sanitize, and otherwise would only repeat what the other builds test.
  set_property(SOURCE testing/stand_ins.cpp APPEND PROPERTY COMPILE_DEFINITIONS NOFLOAT_SANITIZED)
  # The shared library keeps its types private, so a callback's type would seem to differ from the one that it calls.
  target_compile_options(desktop PRIVATE -fno-sanitize=function)
  target_compile_options(semantic_search PRIVATE -fno-sanitize=function)
endif()
