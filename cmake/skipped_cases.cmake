# cmake/skipped_cases.cmake: read by ctest at the start of each run. ctest sees a doctest program as one test, so each
# case that the program will skip becomes a skipped test of its own.

function(nofloat_list_cases result)
  execute_process(COMMAND ${ARGN} --list-test-cases --no-colors OUTPUT_VARIABLE text ERROR_QUIET)
  string(REGEX REPLACE "(^|\n)(\\[doctest\\]|====)[^\n]*" "" text "${text}")
  string(REGEX REPLACE "[][;\\]" "," text "${text}")  # these would break a CMake list
  string(REGEX MATCHALL "[^\n]+" names "${text}")
  set(${result} "${names}" PARENT_SCOPE)
endfunction()

# The arguments after `cmake` are the command that runs the folder's doctest program.
function(nofloat_add_skipped_cases folder cmake)
  nofloat_list_cases(skipped ${ARGN} --no-skip)
  nofloat_list_cases(runnable ${ARGN})
  list(REMOVE_ITEM skipped ${runnable} "")
  foreach(name IN LISTS skipped)
    add_test("${folder}: ${name}" "${cmake}" -E echo skipped)
    set_tests_properties("${folder}: ${name}" PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
  endforeach()
endfunction()
