# gates/scripts/binaries.cmake: registers the checks on built objects, each with the violations that it must catch.
#
# They need no doctest and run no code of the target's, so they work in every cross build. The target `binary_checks`
# builds what they read, and `ctest -L binaries` runs them.
add_custom_target(binary_checks ALL)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_EXECUTABLE_FORMAT STREQUAL ELF AND NOT NOFLOAT_FREESTANDING)
  set(gnu_linker ${CMAKE_LINKER})
endif()

# The test `check` runs that function of check_binaries.cmake on FILES, and on an object for each of PLANTED,
# which are "name: source" and are compiled as the core is.
function(nofloat_binary_check check)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FILES;TARGETS;PLANTED")
  add_library(planted_${check} OBJECT)
  target_compile_options(planted_${check} PRIVATE ${core_flags} -w)
  set_target_properties(planted_${check} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  foreach(plant IN LISTS arg_PLANTED)
    string(REGEX MATCH "^([a-z_]+): (.*)" plant "${plant}")
    file(CONFIGURE OUTPUT planted/${CMAKE_MATCH_1}.cpp CONTENT "${CMAKE_MATCH_2}\n")
    target_sources(planted_${check} PRIVATE ${PROJECT_BINARY_DIR}/planted/${CMAKE_MATCH_1}.cpp)
  endforeach()
  add_dependencies(binary_checks planted_${check} ${arg_TARGETS})
  add_test(NAME ${check} COMMAND ${CMAKE_COMMAND} -DCHECK=${check} -DNM=${CMAKE_NM} -DOBJDUMP=${CMAKE_OBJDUMP}
    "-DFILES=${arg_FILES}" "-DPLANTED=$<TARGET_OBJECTS:planted_${check}>" "-DAPI=${api_functions}"
    -DGNU_LINKER=${gnu_linker} -P ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/check_binaries.cmake)
  set_tests_properties(${check} PROPERTIES LABELS binaries SKIP_REGULAR_EXPRESSION "Skipped: ")
endfunction()

set(products "")
foreach(target nofloat_core nofloat_hosted nofloat_cli)
  if(TARGET ${target})
    list(APPEND products ${target})
  endif()
endforeach()
list(TRANSFORM products REPLACE ".+" "$<FILTER:$<TARGET_OBJECTS:\\0>,EXCLUDE,cmake_pch>" OUTPUT_VARIABLE product_objects)

nofloat_binary_check(no_floating_point TARGETS ${products} FILES ${product_objects} PLANTED
  "multiply: float f(float a, float b) { return a * b; }"
  "divide: double f(double a, double b) { return a / b; }"
  "compare: bool f(double a, double b) { return a < b; }"
  "to_integer: long long f(float a) { return (long long)a; }"
  "from_integer: double f(unsigned a) { return a; }"
  "widen: double f(float a) { return a; }"
  "long_add: long double f(long double a, long double b) { return a + b; }"
  "vector_add: typedef float V __attribute__((vector_size(16))); void f(V& a, V& b) { a += b; }"
  "math_library: extern \"C\" double exp(double); double f(double a) { return exp(a); }"
  "float_argument: void print(int, double); void f(double a) { print(0, a); }")

# Firmware may leave the FPU off, and then even a move to one of its registers faults.
include(CheckCXXSymbolExists)
if(NOFLOAT_IS_SCALAR_ARM)
  check_cxx_symbol_exists(__ARM_FP "" NOFLOAT_HAS_ARM_FPU)
endif()
if(NOFLOAT_HAS_ARM_FPU)
  nofloat_binary_check(no_fpu_registers TARGETS nofloat_core FILES $<TARGET_OBJECTS:nofloat_core> PLANTED
    "float_load: float f(const float* a) { return *a; }"
    "register_move: int f(float a) { return __builtin_bit_cast(int, a); }"
    "saved_register: void f() { asm volatile(\"\" ::: \"d8\"); }")
endif()

nofloat_binary_check(core_imports TARGETS nofloat_core FILES $<TARGET_OBJECTS:nofloat_core> PLANTED
  "c_library: extern \"C\" int puts(const char*); int f() { return puts(\"\"); }"
  "heap: int* f() { return new int; }"
  "virtual_destructor: struct S { virtual ~S(); }; S::~S() {}")

nofloat_binary_check(core_has_no_state TARGETS nofloat_core FILES $<TARGET_OBJECTS:nofloat_core> PLANTED
  "zeroed_global: int count;"
  "filled_global: int count = 1;"
  "placed_static: [[gnu::section(\".data\")]] static int count = 1; int f() { return ++count; }"
  "local_static: inline int& g() { static int count; return count; } int f() { return ++g(); }"
  "constructor: void g(); struct S { S() { g(); } }; const S s;"
  "constructor_attribute: void g(); [[gnu::constructor]] void f() { g(); }")

# Only the files of the vector kernel sets have compile flags of their own.
set(isa_files "")
foreach(source ${core_sources})
  get_source_file_property(flags ${source} COMPILE_OPTIONS)
  if(flags)
    cmake_path(GET source STEM name)
    list(APPEND isa_files "$<FILTER:$<TARGET_OBJECTS:nofloat_core>,INCLUDE,/${name}[.]>")
  endif()
endforeach()
if(isa_files)
  set(table "extern const int kTestKernels = 1;")
  nofloat_binary_check(isa_code_is_private TARGETS nofloat_core FILES ${isa_files} PLANTED
    "inline_copy: ${table} [[gnu::used]] inline void g() {}"
    "template_copy: ${table} template <int> void g() {} template void g<0>();"
    "no_table: // nothing")
endif()

if(TARGET nofloat_merged)
  list(JOIN api_functions "() {} void " whole_api)
  nofloat_binary_check(library_exports TARGETS ${public_libraries}
    FILES $<TARGET_FILE:nofloat_static> $<TARGET_FILE:nofloat_shared> PLANTED
    "extra_name: extern \"C\" { void ${whole_api}() {} } void f() {}"
    "missing_name: extern \"C\" void nf_version() {}")
endif()
