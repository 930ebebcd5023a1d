# cmake/sanitizers.cmake: the build type Sanitize, for Clang. Its programs stop at a memory fault or at undefined
# behaviour, and tell libFuzzer which branches ran.
if(NOT PROJECT_IS_TOP_LEVEL OR NOT CMAKE_BUILD_TYPE STREQUAL Sanitize)
  return()
endif()

# Undefined behaviour traps, which is less code to compile than a message.
add_compile_options(-O1 -gline-tables-only -fsanitize=address,undefined -fsanitize-trap=undefined -fsanitize=fuzzer-no-link)
add_compile_definitions(NF_CHECK_SPANS _GLIBCXX_ASSERTIONS)
add_link_options(-fsanitize=address)

# With every check, one set of kernels takes minutes to compile. They keep the checks on addresses and on arithmetic.
file(GLOB_RECURSE kernels simd/*.cpp)
list(FILTER kernels EXCLUDE REGEX "(_test|multiplier)\\.cpp$")
set_property(SOURCE ${kernels} ${product_units} APPEND PROPERTY COMPILE_OPTIONS -DNF_SMALL_CODE -UNF_CHECK_SPANS
  -fno-sanitize=fuzzer-no-link,null,alignment,pointer-overflow,object-size
  -fsanitize-address-outline-instrumentation -fno-sanitize-address-use-after-scope)
