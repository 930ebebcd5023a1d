# examples/suite/CMakeLists.txt: each case of a suite as a test of CTest.
#
#   cmake -B build && ctest --test-dir build
cmake_minimum_required(VERSION 3.25)
project(suite NONE)
enable_testing()

find_program(NOFLOAT nofloat REQUIRED)
set(SUITE ${CMAKE_CURRENT_SOURCE_DIR}/suite.json CACHE FILEPATH "The suite to run")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${SUITE})

execute_process(COMMAND ${NOFLOAT} gate suite ${SUITE} --list --json OUTPUT_VARIABLE listed COMMAND_ERROR_IS_FATAL ANY)
string(JSON count LENGTH "${listed}" cases)
math(EXPR last "${count} - 1")
foreach(index RANGE ${last})
  string(JSON case GET "${listed}" cases ${index})
  add_test(NAME "${case}" COMMAND ${NOFLOAT} gate suite ${SUITE} "--only=${case}")
  set_tests_properties("${case}" PROPERTIES SKIP_REGULAR_EXPRESSION "\nSKIP: no case ran\n")
endforeach()
